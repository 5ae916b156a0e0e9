// The parts of Ktor that the recipe calls, for type checking.
package io.ktor.util

class AttributeKey<T : Any>(val name: String)

interface Attributes {
    fun contains(key: AttributeKey<*>): Boolean

    fun <T : Any> put(key: AttributeKey<T>, value: T)

    fun <T : Any> computeIfAbsent(key: AttributeKey<T>, block: () -> T): T
}
