export {
  AttestGateError,
  RefusedError,
  StepUpRequiredError,
  UnavailableError,
  UpgradeRequiredError,
} from "./errors.js";
export { AttestGate, type AttestGateRequestInit, type GrantOptions } from "./gate.js";
export type { AttestGateEvent, AttestGateOptions, AttestGateState } from "./options.js";
export type { Platform } from "./platform.js";
