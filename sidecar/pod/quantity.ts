const SUFFIXES: ReadonlyMap<string, number> = new Map([
  ["", 1],
  ["m", 1e-3],
  ...["k", "M", "G", "T"].map((suffix, i) => [suffix, 1000 ** (i + 1)] as const),
  ...["Ki", "Mi", "Gi", "Ti"].map((suffix, i) => [suffix, 1024 ** (i + 1)] as const),
]);

/** The value of a Kubernetes quantity such as `100m`, `0.5`, `64Mi` or `128e6`; NaN if `text` is none, or negative. */
export function quantity(text: string): number {
  const [, number, exponent = "", suffix = ""] =
    /^\+?(\d{1,15}(?:\.\d{0,9})?|\.\d{1,9})(?:([eE][+-]?\d)|([a-zA-Z]{1,2}))?$/.exec(text) ?? [];
  return Number(number + exponent) * (SUFFIXES.get(suffix) ?? Number.NaN);
}
