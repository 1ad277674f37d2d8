// Numbers and times in words. Times are the archive's own wall clock, never the browser's zone.

const LONG_DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "full", timeZone: "UTC" });
const SHORT_DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: "UTC" });

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const longDay = (time) => LONG_DAY.format(new Date(time.slice(0, 10)));
export const shortDay = (time) => SHORT_DAY.format(new Date(time.slice(0, 10)));
export const clock = (time) => time.slice(11, 16);
export const hasClock = (item) => ["full", "time_of_day"].includes(item.time_known);
export const hasDate = (item) => ["full", "date"].includes(item.time_known);
export const joined = (...parts) => [...new Set(parts)].filter(Boolean).join(" · ");

export function position(seconds) {
  return new Date(seconds * 1000)
    .toISOString()
    .slice(11, 19)
    .replace(/^00:0?/, "");
}

export function duration(seconds) {
  if (seconds < 100) return `${number(seconds)} s`;
  return seconds < 6000 ? `${number(seconds / 60)} min` : `${number(seconds / 3600)} h`;
}

export function when(frame, day = shortDay) {
  return (
    joined(hasClock(frame) && clock(frame.local_time), hasDate(frame) && day(frame.local_time)) ||
    "Undated"
  );
}
