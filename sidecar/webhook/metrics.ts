import { Counter, Gauge, Histogram, Registry } from "prom-client";
import { OUTCOMES } from "../pod/inject.js";
import { OTHER_REQUEST } from "./review.js";

const PREFIX = "dnsweir_injector_";
const ERRORS = ["malformed", "too-large", "busy", "internal"] as const;

export type RequestError = (typeof ERRORS)[number];

export class InjectorMetrics {
  readonly registry = new Registry();
  private readonly registers = [this.registry];

  readonly reviews = new Counter({
    name: `${PREFIX}reviews_total`,
    help: "Admission reviews answered, by what became of the pod.",
    labelNames: ["outcome"],
    registers: this.registers,
  });
  readonly errors = new Counter({
    name: `${PREFIX}errors_total`,
    help: "Requests that got an error instead of a review.",
    labelNames: ["cause"],
    registers: this.registers,
  });
  readonly warnings = new Counter({
    name: `${PREFIX}warnings_total`,
    help: "Admission warnings sent.",
    registers: this.registers,
  });
  readonly duration = new Histogram({
    name: `${PREFIX}review_duration_seconds`,
    help: "Time from a review's headers to its answer.",
    buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5],
    registers: this.registers,
  });
  readonly certificateExpiry = new Gauge({
    name: `${PREFIX}certificate_expiry_timestamp_seconds`,
    help: "When the certificate in use expires; 0 until there is one.",
    registers: this.registers,
  });
  readonly certificateErrors = new Counter({
    name: `${PREFIX}certificate_errors_total`,
    help: "Failures to publish or to load the certificate.",
    registers: this.registers,
  });

  constructor() {
    // A series that starts at zero lets rate() see its first event.
    for (const outcome of [...OUTCOMES, OTHER_REQUEST]) this.reviews.inc({ outcome }, 0);
    for (const cause of ERRORS) this.errors.inc({ cause }, 0);
  }
}
