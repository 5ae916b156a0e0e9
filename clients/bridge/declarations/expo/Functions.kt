// Only what the module calls, for type checking without Expo.
package expo.modules.kotlin.functions

class AsyncFunctionBuilder

infix fun <R, P0, P1> AsyncFunctionBuilder.Coroutine(block: suspend (P0, P1) -> R): Unit = error("declaration")
