// A question: choosing an answer says whether it is right, and opens the reason.
for (const question of document.querySelectorAll(".predict")) {
  const choices = [...question.querySelectorAll(".choices button")];
  for (const choice of choices) {
    choice.setAttribute("aria-pressed", "false");
    choice.addEventListener("click", () => {
      for (const other of choices) other.setAttribute("aria-pressed", other === choice);
      question.classList.add("answered");
      question.querySelector(".verdict").textContent = choice.dataset.right === "True" ? "Right." : "Not this time.";
      question.querySelector("details").open = true;
    });
  }
}

// Whatever scrolls sideways can be reached by keyboard.
function makeReachable() {
  for (const box of document.querySelectorAll(".md-typeset pre > code, .md-typeset__scrollwrap")) {
    if (box.scrollWidth > box.clientWidth) box.tabIndex = 0;
  }
}
addEventListener("load", makeReachable);
addEventListener("resize", makeReachable);

// So can a long list of search results, which the theme draws in a shadow root.
addEventListener("input", ({ target }) => {
  const results = target.shadowRoot?.querySelector("div:has(> [role=status])");
  if (results) results.tabIndex = 0;
});

// The theme puts each copy button into a <nav>, which a screen reader would list as navigation.
addEventListener("load", () => {
  for (const bar of document.querySelectorAll(".md-code__nav")) bar.setAttribute("role", "none");
});
