// Every wait on the way upstream, in milliseconds.

/** A query is sent again after this long. Most replies are back by then, and a lost packet still costs under a second. */
export const RESEND_MS = 300;
/** A server that has answered nothing for this long, not even a health check, is taken to be down. */
export const SILENT_MS = 700;
/** The same over a stream, which has its handshakes to do first. */
export const STREAM_SILENT_MS = 1500;
/** Between later sends to a server that is slow. */
export const PATIENT_MS = 800;
/** After a SERVFAIL, the time for a health check to show whether the fault is the name's or the server's. */
export const SECOND_OPINION_MS = 100;
/** Where no server can be reached at all, how often to try, and for how long: resolv.conf may be about to change. */
export const RETRY_MS = 200;
export const UNREACHABLE_MS = 1200;
/** The end of a lookup. A stub waits 5 s, and should hear SERVFAIL before then. */
export const GIVE_UP_MS = 3500;

/** A client that could have a stale answer gets it after this long, inside RFC 8767's 1.8 s. */
export const STALE_MS = 1500;
/** The wait for a cluster fact, and for cluster DNS once it is known to be down. It is near, and quick when it is well. */
export const CLUSTER_MS = 500;

/** Between the health checks of a server that is down, and of one that loops. */
export const CHECK_MS = 500;
export const LOOP_CHECK_MS = 5000;
/** A check's made-up name changes this often, so that the server's cache cannot answer for long. */
export const CHECK_NAME_MS = 10_000;
/** For how long a server that rejected EDNS is asked without it. */
export const PLAIN_MS = 600_000;
/** From a server that has answered with EDNS this lately, a rejection is about the one name. */
export const EDNS_TRUST_MS = 60_000;
