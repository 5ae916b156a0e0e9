import { errorFrom } from "./errors";
import type { Fields, Platform } from "./platform";

/** The native library, by the methods that clients/bridge/README.md lists. */
export class Bridge {
  /** Gives the number of the last event before this script. */
  readonly started: Promise<Fields>;

  constructor(
    settings: object,
    private readonly platform: Platform,
  ) {
    this.started = platform.callBridge("start", fieldsFrom(settings));
  }

  /** Gives the answer as it is. */
  async ask(method: string, values: object = {}): Promise<Fields> {
    await this.started;
    return this.platform.callBridge(method, fieldsFrom(values));
  }

  /** Throws an answer that is a failure. */
  async call(method: string, values: object = {}): Promise<Fields> {
    const answer = await this.ask(method, values);
    if (answer.error) throw errorFrom(answer);
    return answer;
  }
}

function fieldsFrom(values: object): Fields {
  const given = Object.entries(values).filter(([, value]) => value != null);
  return Object.fromEntries(given.map(([name, value]) => [name, Array.isArray(value) ? value.join("\n") : `${value}`]));
}
