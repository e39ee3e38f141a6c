// Credentials from a program that the kubeconfig names (client.authentication.k8s.io), as EKS, GKE and OIDC logins use.
import { execFile } from "node:child_process";
import { DnsweirError, codeOf, tryJson } from "../base/errors.js";
import { type CredentialSource, type Credentials, bearer } from "./access.js";

/** Cloud plugins make a few web requests. One that takes longer is waiting for a person. */
const RUN_LIMIT_MS = 30_000;
/** Credentials are renewed this long before they expire, so that none expires on its way. */
const EXPIRY_MARGIN_MS = 10_000;
const MAX_OUTPUT_BYTES = 1 << 20;
const MAX_QUOTED_CHARACTERS = 300;

export interface ExecConfig {
  apiVersion: string;
  command: string;
  args: string[];
  env: Record<string, string>;
  installHint?: string;
  /** Passed on to a plugin that asks for it with `provideClusterInfo`. */
  cluster?: object;
}

interface ExecStatus {
  token?: string;
  clientCertificateData?: string;
  clientKeyData?: string;
  expirationTimestamp?: string;
}

export class ExecPlugin implements CredentialSource {
  private cached?: Promise<Credentials>;
  private cachedUntil = 0;

  constructor(private readonly config: ExecConfig) {}

  get(signal: AbortSignal): Promise<Credentials> {
    if (this.cached && Date.now() < this.cachedUntil) return this.cached;
    // Requests that come while the program runs share its result.
    this.cachedUntil = Infinity;
    this.cached = this.run(signal).then(
      (status) => {
        this.cachedUntil = Date.parse(status.expirationTimestamp ?? "") - EXPIRY_MARGIN_MS || Infinity;
        return {
          authorization: status.token ? bearer(status.token) : undefined,
          cert: status.clientCertificateData,
          key: status.clientKeyData,
        };
      },
      (error: unknown) => {
        this.forget();
        throw error;
      },
    );
    return this.cached;
  }

  forget(): void {
    this.cached = undefined;
  }

  private run(signal: AbortSignal): Promise<ExecStatus> {
    const { apiVersion, command, args, cluster, installHint } = this.config;
    const info = JSON.stringify({ apiVersion, kind: "ExecCredential", spec: { interactive: false, cluster } });
    const env = { ...process.env, ...this.config.env, KUBERNETES_EXEC_INFO: info };
    const limits = { signal, timeout: RUN_LIMIT_MS, killSignal: "SIGKILL" as const, maxBuffer: MAX_OUTPUT_BYTES };
    return new Promise((resolve, reject) => {
      const fail = (what: string): void =>
        reject(new DnsweirError("DNSWEIR_ENVIRONMENT", `the credential plugin ${command} ${what}`.trim()));
      const child = execFile(command, args, { env, ...limits }, (error, stdout, stderr) => {
        if (codeOf(error) === "ENOENT") return fail(`is not installed. ${installHint ?? ""}`);
        if (error?.killed) return fail(`did not finish in ${RUN_LIMIT_MS / 1000} s`);
        if (error) return fail(`failed (${error.code}): ${stderr.trim().slice(0, MAX_QUOTED_CHARACTERS)}`);
        const status = statusIn(stdout);
        // The output is never quoted, since it may hold a secret.
        return status ? resolve(status) : fail("printed no ExecCredential with a token, or a certificate and its key");
      });
      child.stdin?.end();
    });
  }
}

function statusIn(output: string): ExecStatus | undefined {
  const { status } = (tryJson(output) ?? {}) as { status?: ExecStatus };
  if (status?.token) return typeof status.token === "string" ? status : undefined;
  return status?.clientCertificateData && status.clientKeyData ? status : undefined;
}
