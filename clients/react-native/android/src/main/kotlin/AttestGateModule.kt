package attestgate.expo

import attestgate.bridge.AndroidHost
import attestgate.bridge.Bridge
import expo.modules.kotlin.functions.Coroutine
import expo.modules.kotlin.modules.Module
import expo.modules.kotlin.modules.ModuleDefinition
import expo.modules.kotlin.modules.ModuleDefinitionData

/** Expo's way into the bridge. */
class AttestGateModule : Module() {
    override fun definition(): ModuleDefinitionData = ModuleDefinition {
        Name("AttestGate")
        AsyncFunction("callBridge") Coroutine
            { method: String, fields: Map<String, String> ->
                Bridge.shared.call(
                    method,
                    fields,
                    AndroidHost(checkNotNull(appContext.reactContext), appContext.currentActivity),
                )
            }
    }
}
