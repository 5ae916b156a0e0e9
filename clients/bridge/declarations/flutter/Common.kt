// Only what the plugin calls, for type checking without Flutter.
package io.flutter.plugin.common

interface BinaryMessenger

class MethodCall(val method: String) {
    fun <T> arguments(): T? = error("declaration")
}

class MethodChannel(messenger: BinaryMessenger, name: String) {
    interface MethodCallHandler {
        fun onMethodCall(call: MethodCall, result: Result)
    }

    interface Result {
        fun success(result: Any?)

        fun error(errorCode: String, errorMessage: String?, errorDetails: Any?)
    }

    fun setMethodCallHandler(handler: MethodCallHandler?): Unit = error("declaration")
}
