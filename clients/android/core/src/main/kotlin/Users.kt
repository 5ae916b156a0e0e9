package attestgate

import kotlinx.coroutines.sync.Mutex
import kotlinx.coroutines.sync.withLock

/**
 * Whose key is in use. The app changes that from any thread, so storage is brought into line later, by [settle]. A
 * process that has named no user goes on as the one that was stored last.
 */
internal class Users(private val configuration: Configuration, private val platform: Platform) {
    private val name = "user-" + configuration.gatewaySpelling.sha256().base64Url()
    private val nobody = Owner(configuration, null)
    private val settling = Mutex()

    // The rest is guarded by this object's lock, which is never held while the device is called.
    private var user = Owner(configuration, configuration.user)
    private var isNamed = configuration.namesUser
    private var isKnown = isNamed
    private var isStored = false
    private val toForget = mutableListOf<Lazy<Owner>>()

    /** True if what was begun for another user must end. */
    @Synchronized
    fun choose(named: String?): Boolean {
        val chosen = Owner(configuration, named)
        val isChange = isKnown && chosen != user
        user = chosen
        isNamed = true
        isKnown = true
        isStored = false
        return isChange
    }

    @Synchronized
    fun forgetPresent() {
        toForget += if (isKnown) lazyOf(user) else lazy(::stored)
    }

    /**
     * Gives the present user's store. Each attempt does this first, so a key that could not be deleted yet is still
     * never used again.
     */
    suspend fun settle(): InstallStore = settling.withLock {
        for (forgotten in synchronized(this) { toForget.toList() }) {
            InstallStore(configuration, platform, forgotten.value).run { locked { forget() } }
            synchronized(this) { toForget.remove(forgotten) }
        }
        if (synchronized(this) { isNamed }) storeChoice() else followStored()
        InstallStore(configuration, platform, synchronized(this) { user })
    }

    /** This process knows its user even if that fails, and tries again later. */
    private fun storeChoice() {
        val chosen = synchronized(this) { if (isStored || toForget.any { !it.isInitialized() }) return else user }
        val text = chosen.takeIf { it != nobody }?.text
        orNull { if (stored() != chosen) guarded("storage") { platform.storage.write(name, text) } } ?: return
        synchronized(this) { isStored = user == chosen }
    }

    private fun followStored() {
        val stored = stored()
        synchronized(this) {
            if (!isNamed) user = stored
            isKnown = true
        }
    }

    private fun stored(): Owner = guarded("storage") { platform.storage.read(name) }?.let(Owner::parse) ?: nobody
}
