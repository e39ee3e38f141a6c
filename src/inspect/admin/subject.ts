import type { Endpoint } from "../../net/address.js";

/** What the admin port needs of the proxy that it speaks for. */
export interface AdminSubject {
  readonly addresses: Endpoint[];
  readonly unready: string | undefined;
  metrics(): Promise<string>;
}
