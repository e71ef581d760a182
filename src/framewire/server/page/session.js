// One video over the fragmented-MP4 socket.

import { address, parseJson } from "./api.js";
import { $, showError } from "./dom.js";
import { frameCount } from "./format.js";
import { beginVideo, showProgress } from "./stage.js";

const steer = $("#steer");

export function streamVideo(model, fields, signal, say) {
  const url = address("v1/realtime/video");
  url.protocol = url.protocol.replace("http", "ws");
  const socket = Object.assign(new WebSocket(url), { binaryType: "arraybuffer" });
  const send = (message) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));
  const [canSteer, began] = [model.chunked && model.events.includes("prompt"), performance.now()];
  let [config, metadata, video, done, failure] = [null, null, null, null, null];
  // The model's own steps and the frames that have come both tell how far it is.
  let share = 0;
  const advance = (to) => showProgress((share = Math.max(share, to)) || null);

  // Pacing keeps a fast model near the picture on screen, so that a new prompt shows soon.
  socket.onopen = () => send({ type: "session.start", ...fields, generate_sound: model.sound, pacing: canSteer, progress: true });
  // A video that has begun is ended properly, so that its file plays.
  signal.addEventListener("abort", () => (video ? send({ type: "session.stop" }) : socket.close()));
  steer.onsubmit = (event) => {
    event.preventDefault();
    send({ type: "session.interaction", interaction: { event: { prompt: steer.prompt.value }, transition_chunks: 2 } });
  };

  function onPiece(piece) {
    // The last video stays until there is a new one.
    video ??= beginVideo(metadata.mime_type, { seed: config.seed, began });
    video.append(piece, metadata.num_frames);
    advance(config.num_frames ? video.frames / config.num_frames : 0);
    say("Generating…");
  }

  function onMessage(message) {
    if (message.type === "video.start") {
      config = message.config;
      steer.hidden = !canSteer;
    } else if (message.type === "video.progress") {
      advance(message.progress / 100);
    } else if (message.type === "video.chunk_metadata") {
      metadata = message;
    } else if (message.type === "session.done") {
      done = message;
    } else if (message.type === "session.interaction.queued") {
      // Only now, so that a prompt that is refused need not be typed again.
      steer.reset();
      showError($(".error", steer), null);
    } else if (message.code === "interaction_failed") {
      showError($(".error", steer), message.message);
    } else if (message.type === "error") {
      failure = new Error(message.message);
    }
  }

  socket.onmessage = ({ data }) => (typeof data === "string" ? onMessage(parseJson(data)) : onPiece(data));
  return new Promise((resolve, reject) => {
    socket.onclose = () => {
      steer.hidden = $(".error", steer).hidden = true;
      const isWhole = done && !done.stopped;
      const how = signal.aborted ? "was stopped" : "broke off";
      video?.end([!isWhole && `This video ${how} after ${frameCount(video.frames)}.`, ...(done?.notes ?? [])]);
      if (isWhole) resolve();
      else reject(signal.reason ?? failure ?? new Error("The connection to the server was lost."));
    };
  });
}
