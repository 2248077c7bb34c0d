// A static page cannot know when it is read, so dates become ages here.
const UNITS = [["year", 31557600], ["month", 2629800], ["day", 86400], ["hour", 3600], ["minute", 60]];
const words = new Intl.RelativeTimeFormat("en");

for (const time of document.querySelectorAll("time")) {
  const seconds = (Date.now() - Date.parse(time.dateTime)) / 1000;
  const [unit, length] = UNITS.find(([, length]) => seconds >= length) ?? [];
  time.title = time.dateTime;
  time.textContent = unit ? words.format(-Math.floor(seconds / length), unit) : "just now";
}
