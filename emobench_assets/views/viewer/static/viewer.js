// The pages work without this. It adds the keys, and what only the browser can know of a clip.

const clip = document.getElementById("clip");

// The arrows seek in a clip that was reached with Tab, and go on stepping after a click on it.
let wasClicked = false;
clip?.addEventListener("focus", () => (wasClicked = clip.matches(":hover")));

document.addEventListener("keydown", (event) => {
  const hasOwnUse =
    event.target === clip ? !wasClicked : event.target.matches("input:not([type=checkbox]), select, .scroll");
  if (hasOwnUse || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (clip && event.key === "p" && !clip.error) clip.paused ? clip.play() : clip.pause();
  const link = [...document.querySelectorAll("a[aria-keyshortcuts]")].find(
    (link) => link.getAttribute("aria-keyshortcuts") === event.key,
  );
  if (link) event.preventDefault();
  link?.click();
}, { capture: true });

if (clip) {
  // A browser that knows the sound's codec and not the picture's plays the clip blind, with no error.
  const check = () => {
    const isBlind = clip.tagName === "VIDEO" && clip.readyState > 0 && clip.videoWidth === 0;
    document.getElementById("unplayable").hidden = !(clip.error || isBlind);
  };
  for (const name of ["error", "loadedmetadata"]) clip.addEventListener(name, check);
  check();
  for (const frame of document.querySelectorAll("[data-second]")) {
    frame.addEventListener("click", () => (clip.currentTime = Number(frame.dataset.second)));
  }
}

document.querySelector("form.readings")?.addEventListener("submit", (event) => {
  const status = event.submitter?.parentElement.querySelector("[role=status]");
  if (status) status.textContent = "Saving, and scoring again…";
});
