// The pages work without this. It adds the keys, and what only the browser can know of a clip.

const clip = document.getElementById("clip");

document.addEventListener("keydown", (event) => {
  const hasOwnUse = event.target.matches("input:not([type=checkbox]), select, video, audio, .scroll");
  if (hasOwnUse || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (clip && event.key === "p" && !clip.error) clip.paused ? clip.play() : clip.pause();
  const link = [...document.querySelectorAll("a[aria-keyshortcuts]")].find(
    (own) => own.getAttribute("aria-keyshortcuts") === event.key,
  );
  link?.click();
});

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

for (const form of document.querySelectorAll("form.correction")) {
  form.addEventListener("submit", () => {
    form.querySelector("[role=status]").textContent = "Saving, and scoring again…";
  });
}
