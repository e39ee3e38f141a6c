import { History } from "./history.js";
import { MODES, type Mode } from "./instance.js";
import { Oracle } from "./oracle.js";
import { Judge, PROPERTIES, type Property, type Violation } from "./properties.js";
import { type Trace, run } from "./run.js";
import { Stage } from "./stage.js";
import type { World } from "./world.js";

export const ALL_MODES = Object.keys(MODES) as Mode[];

export interface Outcome {
  traces: Record<Mode, Trace>;
  violations: Violation[];
}

export function noneJudged() {
  return Object.fromEntries(Object.keys(PROPERTIES).map((property) => [property, 0])) as Record<Property, number>;
}

/** The run that a property compares another with. */
export const COMPARED_WITH: Partial<Record<Property, Mode>> = { promise: "off", audit: "enforce", shortcut: "enforce" };

/** Plays the world in every mode and checks every property, or does only what could show `like` again. */
export async function simulate(world: World, judged = noneJudged(), like?: Violation): Promise<Outcome> {
  const stage = new Stage(world);
  const oracle = new Oracle(stage);
  const traces = {} as Record<Mode, Trace>;
  const histories = {} as Record<Mode, History>;
  for (const mode of like ? [like.mode, COMPARED_WITH[like.property] ?? []].flat() : ALL_MODES) {
    traces[mode] = await run(stage, mode);
    histories[mode] = new History(stage, oracle, traces[mode]);
  }
  const violations = (like ? [like.mode] : ALL_MODES).flatMap((mode) =>
    new Judge(stage, mode, histories, judged).checkAll(),
  );
  return { traces, violations: violations.filter((violation) => !like || kindOf(violation) === kindOf(like)) };
}

/** Violations of one kind are reported once, and a case shrinks only to another of its kind. */
export function kindOf({ property, what }: Violation) {
  return `${property}: ${what}`;
}
