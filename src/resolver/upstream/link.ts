/** A way to one upstream that is not UDP: TCP, TLS or HTTPS. It connects when it has something to send. */
export interface Link {
  /**
   * Sends one query, whose memory the link may keep. `done` is called at most once, and never from within `send`, with
   * the reply, which has the query's ID. The caller checks the reply and has its own timeout.
   */
  send(query: Uint8Array, done: (reply: Uint8Array | Error) => void): void;
  /** Drops the connection and forgets what waits on it. A later `send` connects anew. */
  reset(): void;
}
