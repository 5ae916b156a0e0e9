// Only what the module calls, for type checking without Expo.
package expo.modules.kotlin.modules

import android.app.Activity
import android.content.Context
import expo.modules.kotlin.functions.AsyncFunctionBuilder

class AppContext(val reactContext: Context?, val currentActivity: Activity?)

class ModuleDefinitionData

abstract class ModuleDefinitionBuilder {
    abstract fun Name(name: String)

    abstract fun AsyncFunction(name: String): AsyncFunctionBuilder
}

abstract class Module {
    val appContext: AppContext
        get() = error("declaration")

    abstract fun definition(): ModuleDefinitionData
}

fun Module.ModuleDefinition(block: ModuleDefinitionBuilder.() -> Unit): ModuleDefinitionData = error("declaration")
