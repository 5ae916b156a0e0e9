// The parts of Ktor that the recipe calls, for type checking.
package kotlinx.io

interface Source

fun Source.readByteArray(): ByteArray = TODO()
