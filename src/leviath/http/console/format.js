// Numbers, times and statuses in words.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const STATUSES = {
  starting: ["Starting", "live"],
  running: ["Running", "live"],
  waiting_input: ["Needs you", "waiting"],
  paused: ["Paused", "idle"],
  complete: ["Complete", "good"],
  complete_interactive: ["Open to replies", "good"],
  error: ["Failed", "bad"],
  cancelled: ["Cancelled", "idle"],
};
export const LIVE = ["starting", "running", "waiting_input", "paused"];

export const count = (number) => number.toLocaleString("en");
export const short = (number) => compact.format(number);
export const percent = (share) => `${Math.round(share * 100)}%`;
export const usd = (cost) =>
  cost === null ? "No price" : `$${cost.toFixed(cost >= 1 || !cost ? 2 : cost >= 0.1 ? 3 : 4)}`;
export const bytes = (size) => (size < 1000 ? `${size} B` : `${short(size).replace("B", "G").replace(/\D$/, " $&")}B`);
export const clock = (secs) => new Date(secs * 1000).toLocaleTimeString([], { hourCycle: "h23" });
export const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

export function duration(secs) {
  const whole = Math.max(0, Math.round(secs));
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  if (whole < 86400) return `${Math.floor(whole / 3600)}h ${Math.floor((whole % 3600) / 60)}m`;
  return `${Math.floor(whole / 86400)}d`;
}

export const inputTokens = (usage) => usage.prompt_tokens + usage.cached_tokens + usage.cache_write_tokens;
export const cacheShare = (usage) => usage.cached_tokens / (inputTokens(usage) || 1);
export const isLive = (run) => LIVE.includes(run.status);
export const titleOf = (run) => run.title || clip(run.task.trim().split("\n", 1)[0], 120) || run.agent_name;
export const runLink = (id, tab = "") => `#/runs/${encodeURIComponent(id)}${tab && `/${tab}`}`;

export function statusOf(run) {
  const awaitsChildren = run.status === "waiting_input" && run.waiting_on?.outstanding !== undefined;
  const whileAwaiting = run.paused ? STATUSES.paused : ["Waiting on children", "live"];
  const [label, tone] = awaitsChildren ? whileAwaiting : STATUSES[run.status];
  return { label, tone };
}
