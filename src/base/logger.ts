type LogMethod = (fields: object, message: string) => void;

/** The part of a pino logger that dnsweir uses. Names from the network go in `fields`, never in `message`. */
export interface Logger {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
}

const ignore: LogMethod = () => {};

export const SILENT: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };
