// Only what the plugin calls, for type checking without Flutter.
package io.flutter.embedding.engine.plugins.activity

import android.app.Activity

class ActivityPluginBinding(val activity: Activity)

interface ActivityAware {
    fun onAttachedToActivity(binding: ActivityPluginBinding)

    fun onReattachedToActivityForConfigChanges(binding: ActivityPluginBinding)

    fun onDetachedFromActivityForConfigChanges()

    fun onDetachedFromActivity()
}
