// Runs in the browser: the explain box.
import type { Explanation, Result, Step } from "../explain/explanation.js";
import { costText, replyText, resultText } from "../explain/wording.js";
import type { Client } from "../../resolver/metrics/findings.js";
import { type Child, type Element, button, byId, el, getJson, snippet } from "./dom.js";

/** A long walk against servers that are silent takes a while. */
const EXPLAIN_MS = 60_000;

let latestQuestion = 0;

export async function askExplain(): Promise<void> {
  const question = ++latestQuestion;
  const fields = new URLSearchParams({ "ask-upstream": String(byId("ask-upstream").checked) });
  for (const id of ["name", "namespace", "client", "type"]) fields.set(id, byId(id).value);
  byId("explanation").replaceChildren(el("p.quiet", "Asking…"));
  const parts = await getJson<Explanation>(`api/explain?${fields.toString()}`, EXPLAIN_MS).then(
    explanationParts,
    (error: Error) => [el("p.alert", error.message)],
  );
  if (question === latestQuestion) byId("explanation").replaceChildren(...parts);
}

/** A name that fills in the box with `stem`, the name as its application gave it. */
export function explainLink(
  label: string,
  stem: string,
  from: Omit<Client, "queries"> | undefined,
  type = "",
): Element {
  return button("button.name", label, () => {
    byId("name").value = stem;
    byId("client").value = from?.client ?? "";
    byId("type").value = type;
    if (from?.pod) byId("namespace").value = from.pod.split("/")[0];
    byId("box").scrollIntoView();
    void askExplain();
  });
}

export function actionTag(action: string): Element {
  const tones: Record<string, string> = { denied: "warn", "would-deny": "warn", failed: "bad", rejected: "bad" };
  return el(`span.tag.${tones[action] ?? "good"}`, action);
}

function explanationParts(explanation: Explanation): Element[] {
  const { search, ndots, steps, allowFlags, notes } = explanation;
  const result = (title: string, side: Result): Element =>
    el("div", el("h3", title), el("code", resultText(side)), el("p.quiet", costText(side)));
  return [
    el("div.results", result("With dnsweir", explanation.with), result("Without", explanation.without)),
    el("p.quiet", `search ${search.join(" ")}, ndots:${ndots}`),
    el("ol.steps", ...steps.map(stepItem)),
    ...(allowFlags ? [el("h3", "To lift the denials"), snippet(allowFlags)] : []),
    ...notes.map((note) => el("p.note", note)),
  ];
}

function stepItem({ name, rule, action, why, evidence, with: now, without }: Step): Element {
  const entry = (term: string, texts: string[]): Child[] =>
    texts.length > 0 ? [el("dt", term), el("dd", ...texts.map((text) => el("div", text)))] : [];
  return el(
    "li",
    el("div.title", el("code", name), ...(rule && action ? [el("span.tag", rule), actionTag(action)] : [])),
    el(
      "dl",
      ...entry("Why", [why]),
      ...entry(
        "Evidence",
        evidence.map(({ text }) => text),
      ),
      ...entry("With", [replyText(now)]),
      ...entry("Without", [replyText(without)]),
    ),
  );
}
