// Numbers and times as text.

export function clock(seconds, digits = 2) {
  const rounded = Number(seconds.toFixed(digits));
  return `${Math.floor(rounded / 60)}:${(rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0")}`;
}

// A frame's time keeps its microseconds, so that it selects that frame when it is sent back.
export const frameTime = (seconds) => clock(seconds, 6).replace(/0{1,4}$/, "");

export const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);
export const count = (number) => number.toLocaleString("en-US");
export const frameCount = (number) => `${count(number)} frame${number === 1 ? "" : "s"}`;
