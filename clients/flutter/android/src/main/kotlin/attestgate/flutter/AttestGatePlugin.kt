package attestgate.flutter

import android.app.Activity
import android.content.Context
import attestgate.bridge.AndroidHost
import attestgate.bridge.Bridge
import attestgate.bridge.Fields
import io.flutter.embedding.engine.plugins.FlutterPlugin
import io.flutter.embedding.engine.plugins.activity.ActivityAware
import io.flutter.embedding.engine.plugins.activity.ActivityPluginBinding
import io.flutter.plugin.common.MethodCall
import io.flutter.plugin.common.MethodChannel
import kotlinx.coroutines.MainScope
import kotlinx.coroutines.cancel
import kotlinx.coroutines.launch

/** Flutter's way into the bridge. */
class AttestGatePlugin : FlutterPlugin, ActivityAware, MethodChannel.MethodCallHandler {
    private val scope = MainScope()
    private lateinit var context: Context
    private lateinit var channel: MethodChannel
    private var activity: Activity? = null

    override fun onAttachedToEngine(binding: FlutterPlugin.FlutterPluginBinding) {
        context = binding.applicationContext
        channel = MethodChannel(binding.binaryMessenger, "attestgate")
        channel.setMethodCallHandler(this)
    }

    override fun onDetachedFromEngine(binding: FlutterPlugin.FlutterPluginBinding) {
        channel.setMethodCallHandler(null)
        scope.cancel()
    }

    override fun onMethodCall(call: MethodCall, result: MethodChannel.Result) {
        scope.launch {
            runCatching {
                    Bridge.shared.call(call.method, call.arguments<Fields>().orEmpty(), AndroidHost(context, activity))
                }
                .fold(result::success) { result.error("attestgate", it.toString(), null) }
        }
    }

    override fun onAttachedToActivity(binding: ActivityPluginBinding) {
        activity = binding.activity
    }

    override fun onDetachedFromActivity() {
        activity = null
    }

    override fun onReattachedToActivityForConfigChanges(binding: ActivityPluginBinding): Unit =
        onAttachedToActivity(binding)

    override fun onDetachedFromActivityForConfigChanges(): Unit = onDetachedFromActivity()
}
