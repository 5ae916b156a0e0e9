import type { Storage } from "./platform.js";
import { within } from "./timing.js";

const STORE = "values";
/** Some browsers never answer a request to open a database. */
const LIMIT_MS = 5000;

function openDatabase(): Promise<IDBDatabase> {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("attestgate", 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
}

/** The database is opened for each use, so that its eviction leaves no dead connection behind. */
async function transact<Value>(
  name: string,
  mode: IDBTransactionMode,
  use: (stored: unknown, store: IDBObjectStore) => Value,
): Promise<Value> {
  const database = await openDatabase();
  return new Promise<Value>((resolve, reject) => {
    const transaction = database.transaction(STORE, mode);
    const store = transaction.objectStore(STORE);
    const reading = store.get(name);
    reading.onsuccess = () => {
      const value = use(reading.result, store);
      transaction.oncomplete = () => resolve(value);
    };
    transaction.onabort = () => reject(transaction.error);
  }).finally(() => database.close());
}

/** IndexedDB, or the page's memory from the moment that it fails, as in some private windows. */
export class BrowserStorage implements Storage {
  private readonly memory = new Map<string, unknown>();
  private isPersistent = true;

  read(name: string): Promise<unknown> {
    return this.access(name, "readonly", (stored) => stored);
  }

  update<Value>(name: string, change: (stored: unknown) => Value): Promise<Value> {
    return this.access(name, "readwrite", (stored, store) => {
      const value = change(stored);
      if (value === undefined) store?.delete(name);
      else store?.put(value, name);
      return value;
    });
  }

  private async access<Value>(
    name: string,
    mode: IDBTransactionMode,
    use: (stored: unknown, store?: IDBObjectStore) => Value,
  ): Promise<Value> {
    if (this.isPersistent) {
      try {
        return this.remember(name, await within(LIMIT_MS, () => transact(name, mode, use)));
      } catch {
        this.isPersistent = false;
      }
    }
    return this.remember(name, use(this.memory.get(name)));
  }

  private remember<Value>(name: string, value: Value): Value {
    this.memory.set(name, value);
    return value;
  }
}
