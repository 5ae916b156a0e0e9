package attestgate

/**
 * A user, as the digests after which their items may be named. It is stored, and the user's own name is not. Earlier
 * releases named items by the URL as the app wrote it, so there is a digest for each spelling.
 */
internal data class Owner(private val digests: List<String>) {
    constructor(
        configuration: Configuration,
        user: String?,
    ) : this(
        listOf(false, true).flatMap { isDebug ->
            val usual = configuration.gatewaySpelling
            listOf(configuration.gateway.toString(), usual, usual.trimEnd('/') + "/").map {
                "$it $isDebug ${user.orEmpty()}".sha256().base64Url()
            }
        }
    )

    val text: String
        get() = digests.joinToString(" ")

    fun slots(isDebug: Boolean): List<String> = spellings(isDebug).distinct()

    fun usualSlot(isDebug: Boolean): String = spellings(isDebug)[1]

    private fun spellings(isDebug: Boolean): List<String> = digests.chunked(SPELLINGS)[if (isDebug) 1 else 0]

    companion object {
        private const val SPELLINGS = 3

        /** Null unless it is the [text] of one. */
        fun parse(text: String): Owner? = text.split(" ").takeIf { it.size == 2 * SPELLINGS }?.let(::Owner)
    }
}
