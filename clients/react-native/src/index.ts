import { requireNativeModule } from "expo";
import { fetch } from "expo/fetch";
import { CryptoDigestAlgorithm, digest } from "expo-crypto";
import { File } from "expo-file-system";
import { AttestGate } from "./gate";
import type { AttestGateOptions } from "./options";
import type { Fields } from "./platform";

export { AttestGateError, RefusedError, StepUpRequiredError, UnavailableError, UpgradeRequiredError } from "./errors";
export type { AttestGate } from "./gate";
export type { AttestGateOptions, AttestGateRequestInit, GrantOptions } from "./options";
export type { AttestGateEvent, AttestGateState } from "./state";

interface NativeModule {
  callBridge(method: string, fields: Fields): Promise<Fields>;
}

/** Starts the native client, which enrols in the background. Call it once, and keep the result. */
export function startAttestGate(options: AttestGateOptions): AttestGate {
  const native = requireNativeModule<NativeModule>("AttestGate");
  return new AttestGate(options, {
    callBridge: (method, fields) => native.callBridge(method, fields),
    fetch,
    sha256: (bytes) => digest(CryptoDigestAlgorithm.SHA256, bytes),
    readFile: (uri) => new File(uri).bytes(),
  });
}
