/* eslint-env node */
const { withEntitlementsPlist } = require("expo/config-plugins");

/**
 * Gives the app the App Attest entitlement. Builds from TestFlight and the App Store use production whatever it says.
 * @type {import("expo/config-plugins").ConfigPlugin<{environment?: "development" | "production"} | undefined>}
 */
module.exports = (config, { environment = "production" } = {}) => {
  if (!["development", "production"].includes(environment)) {
    throw new Error(`attestgate: the environment is "development" or "production", not "${environment}"`);
  }
  return withEntitlementsPlist(config, (changed) => {
    changed.modResults["com.apple.developer.devicecheck.appattest-environment"] = environment;
    return changed;
  });
};
