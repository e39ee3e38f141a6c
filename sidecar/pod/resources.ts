// The sidecar's requests and limits, chosen so that a pod that was valid, within quota rules or Guaranteed stays so.
import { type PodSpec, type Resources, allContainers } from "./pod.js";
import { quantity } from "./quantity.js";
import { type Tuning, textOf } from "./tuning.js";

interface Range {
  request?: string;
  limit?: string;
}

const RESOURCES = ["cpu", "memory"] as const;
const CPU: Range = { request: "10m" };
const MEMORY: Range = { request: "64Mi", limit: "128Mi" };
/** A quota on limits.cpu refuses a pod unless each container has a limit. This one barely slows the start. */
const CPU_LIMIT = "500m";
/** In a Guaranteed pod the limit is reserved too, so it is lower, at the price of a slower start. */
const GUARANTEED_CPU_LIMIT = "250m";

export function sidecarResources(spec: PodSpec, defaults: Tuning, own: Tuning): Resources {
  const guaranteed = isGuaranteed(spec);
  const limited = allContainers(spec).every(({ resources }) => resources?.limits?.cpu !== undefined);
  const builtIn = {
    cpu: { ...CPU, ...(limited && { limit: guaranteed ? GUARANTEED_CPU_LIMIT : CPU_LIMIT }) },
    memory: MEMORY,
  };
  const result: Resources = {};
  for (const resource of RESOURCES) {
    const given = (tuning: Tuning): Range => ({
      request: tuning[`${resource}-request`]?.at(-1),
      limit: tuning[`${resource}-limit`]?.at(-1),
    });
    // Containers must fit within a budget set for the whole pod, so there the sidecar just shares it.
    const shared = (spec.resources?.requests?.[resource] ?? spec.resources?.limits?.[resource]) !== undefined;
    const range = overlay(shared ? {} : overlay(builtIn[resource], given(defaults)), given(own));
    if (guaranteed) range.request = given(own).request ?? range.limit;
    if (range.request) result.requests = { ...result.requests, [resource]: range.request };
    if (range.limit) result.limits = { ...result.limits, [resource]: range.limit };
  }
  return result;
}

/** Where the two conflict, the end that `over` left open gives way. */
function overlay(base: Range, over: Range): Range {
  const request = over.request ?? base.request;
  const limit = over.limit ?? base.limit;
  if (!(quantity(request ?? "") > quantity(limit ?? ""))) return { request, limit };
  return over.limit ? { request: limit, limit } : { request, limit: request };
}

function isGuaranteed(spec: PodSpec): boolean {
  return allContainers(spec).every(({ resources }) =>
    RESOURCES.every((resource) => {
      const limit = resources?.limits?.[resource];
      return quantity(textOf(resources?.requests?.[resource] ?? limit)) === quantity(textOf(limit));
    }),
  );
}
