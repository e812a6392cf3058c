// Numbers and times, as people read them.

export const HOURS_PER_MONTH = 730;
const UNKNOWN = "–";

export const count = (n) => n.toLocaleString("en-US");
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (share) => (share == null ? UNKNOWN : `${Math.round(share * 100)}%`);
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const words = (name) => name.replaceAll("_", " ").replace(/(?<=[a-z])[A-Z]/g, (c) => ` ${c.toLowerCase()}`);

export function usd(amount, digits = Math.abs(amount) < 10 ? 3 : 2) {
  if (amount == null) return UNKNOWN;
  const places = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return amount.toLocaleString("en-US", { style: "currency", currency: "USD", ...places });
}

export const monthly = (hourly) => `${usd(hourly * HOURS_PER_MONTH, 0)} a month`;
export const change = (amount) => (amount ? `${amount < 0 ? "−" : "+"}${usd(Math.abs(amount))}/h` : "");

export function moment(time) {
  if (time == null) return UNKNOWN;
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString([], { ...day, hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });
}
