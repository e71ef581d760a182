// The frames that were read: their figures, their timeline, and the one beside the player.

import { $, element, reveal, showNotes } from "./dom.js";
import { clock, count, duration, frameTime } from "./format.js";
import { isPlaying, load, player, playerTime, seek, setStartTime } from "./player.js";
import { reading } from "./reading.js";
import { countNote } from "./sampling.js";
import { rewordReading, source } from "./source.js";

const shownReply = () => reading.frames.reply;

export function startFrames() {
  source.addEventListener("chosen", () => {
    $("#result").hidden = true;
    $("#welcome").hidden = false;
    load(source.file);
  });
  reading.addEventListener("frames", () => draw(reading.frames));
  player.addEventListener("moved", () => reading.frames && followPlayer());
  $("#timeline").addEventListener("click", (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    const seconds = ((event.clientX - box.left) / box.width) * shownReply().info.duration;
    const gaps = shownReply().frames.map((frame) => Math.abs(frame.timestamp - seconds));
    jumpToFrame(gaps.indexOf(Math.min(...gaps)));
  });
}

export function jumpToEvidence(seconds, url, caption) {
  mark(-1);
  show(url, `${caption} · ${frameTime(seconds)}`);
  jumpTo(seconds);
  reveal($(".screens"));
}

function draw({ options, reply, ms }) {
  const [{ info, report, frames }, isFirst] = [reply, $("#result").hidden];
  $("#welcome").hidden = true;
  $("#result").hidden = false;
  drawFigures(options, reply, ms);
  const damage = report.damage.map((part) => `Damaged from ${frameTime(part.start)}: ${part.reason}`);
  const remarks = [report.fallback, ...report.repairs, ...damage].filter(Boolean).map(rewordReading);
  showNotes($("#read-notes"), [countNote(options, reply), ...remarks]);
  $("#ruler").replaceChildren(
    ...[0, 1, 2, 3, 4].map((quarter) => element("span", {}, clock((info.duration * quarter) / 4, info.duration < 60 ? 1 : 0))),
  );
  $("#marks").replaceChildren(...frames.map((frame) => place(element("i"), frame.timestamp)));
  $("#frames").replaceChildren(...frames.map(thumbnail));
  setStartTime(info.start_time ?? 0);
  if (isPlaying()) followPlayer();
  else jumpToFrame(isFirst ? 0 : positionAt(playerTime()));
  if (isFirst) reveal($(".screens"));
}

function drawFigures(options, { info, report, frames, width, height, visual_tokens: tokens }, ms) {
  $("#source-facts").textContent =
    `${info.width}×${info.height} · ${clock(info.duration, 1)} · ${Number(info.fps.toFixed(2))} fps · ${info.codec}`;
  $("#stat-frames").textContent = `${frames.length} of ${count(info.num_frames)}`;
  $("#stat-size").textContent = `${width} × ${height}`;
  $("#stat-tokens").textContent = tokens !== null ? count(tokens) : options.preset ? "unknown" : "no preset";
  $("#stat-decoded").textContent = count(report.frames_decoded);
  $("#stat-time").textContent = duration(ms);
  $("#stat-time").title = Object.entries(report.stage_seconds).map(([stage, s]) => `${stage} ${duration(s * 1000)}`).join("\n");
}

function thumbnail(frame, position) {
  const onclick = () => {
    jumpToFrame(position);
    reveal($(".screens"));
  };
  return element(
    "button",
    { type: "button", onclick },
    element("img", { src: frame.url, alt: `Frame ${frame.index}` }),
    element("span", {}, frameTime(frame.timestamp)),
  );
}

function place(marker, seconds) {
  marker.style.left = `${Math.min(100, (100 * seconds) / (shownReply().info.duration || 1))}%`;
  return marker;
}

const positionAt = (seconds) => Math.max(0, shownReply().frames.findLastIndex((frame) => frame.timestamp <= seconds));

function followPlayer() {
  place($("#playhead"), playerTime());
  showFrame(positionAt(playerTime()));
}

function jumpToFrame(position) {
  showFrame(position);
  jumpTo(shownReply().frames[position].timestamp);
}

function jumpTo(seconds) {
  place($("#playhead"), seconds);
  seek(seconds);
}

function showFrame(position) {
  const frame = shownReply().frames[position];
  mark(position);
  show(frame.url, `What the model sees · frame ${count(frame.index)} at ${frameTime(frame.timestamp)}`);
}

function mark(position) {
  for (const list of [$("#frames"), $("#marks")]) {
    [...list.children].forEach((child, at) => child.classList.toggle("current", at === position));
  }
}

function show(url, caption) {
  if ($("#shown").src !== url) $("#shown").src = url;
  $("#shown-caption").textContent = caption;
}
