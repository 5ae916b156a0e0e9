package attestgate

import java.io.IOException

/** Does without evidence, where the gateway offers that and the device has none, and moves up once it has. */
internal class Fallback(
    gate: AttestGate,
    private val store: InstallStore,
    private val need: Need,
    private val enroller: Enroller,
) {
    private val platform = gate.platform
    private val api = gate.api

    /** An install that the gateway does not know, or whose key is dead. */
    private var gone: String? = null

    suspend fun bestSession(): Session {
        val earlier = store.unattested
        if (earlier != null)
            carryOn(earlier)?.let {
                return it
            }
        while (true) {
            val failure =
                try {
                    return leaveUnattested(waits = true)
                } catch (error: IOException) {
                    Failure.of(error)
                }
            if (enroller.isOffered == false) {
                if (gone != null) store.forgetUnattested()
                throw failure
            }
            val left = patienceLeft(failure) ?: throw failure
            if (left <= 0) {
                val pace = Pace.after(failure, platform.time.date(), earlier?.pace)
                return enroll(pace, inSoftware = failure.reason == "keystore") ?: throw failure
            }
            if (enroller.isOffered == null || left > Failure.DEVICE_PATIENCE) throw failure
            enroller.pause(minOf(left, Failure.DEVICE_PATIENCE / 2), failure)
        }
    }

    /** How much longer the failure must last to show that the device can give no evidence. Null if it never does. */
    private fun patienceLeft(failure: Failure): Long? {
        val patience = failure.patience?.takeIf { it > 0 } ?: return failure.patience
        val needed = if (store.alias == null) patience else maxOf(patience, PATIENCE_WITH_INSTALL)
        return needed - store.noteFailing().age(platform.time)
    }

    /** If the install cannot be forgotten, the next attempt moves up again by renewing. */
    private suspend fun leaveUnattested(waits: Boolean): Session =
        enroller.attestedSession(waits).also { if (it.moveUp == null) orNull { store.forgetUnattested() } }

    /** Renews before it moves up, so that a revoked install stays so. Null if it is gone, and evidence is next. */
    private suspend fun carryOn(install: UnattestedInstall): Session? {
        val wantsBetter = need == Need.BetterTier || need == Need.Evidence
        val mayMoveUp = wantsBetter || install.pace.waitLeft(platform.time.date(), isUrgent = true) <= 0
        val renewed =
            try {
                enroller.retrying { renew(install) }
            } catch (failure: Failure) {
                // A flood of such installs must not hold back a device that has evidence by now.
                if (!mayMoveUp || (failure.error as? RefusedException)?.asksForRetry != true) throw failure
                return moveUp(install) { throw failure }
            }
        return when {
            renewed == null -> if (mayMoveUp) null else enroll(install.pace, isInSoftware(install.alias))
            wantsBetter -> moveUp(install) { enroller.session(renewed.token, renewed.signer, it) }
            else -> renewed
        }
    }

    private suspend fun moveUp(install: UnattestedInstall, otherwise: (Pace) -> Session): Session =
        try {
            leaveUnattested(waits = false)
        } catch (error: IOException) {
            val failure = Failure.of(error)
            if (failure.isBan) {
                store.token = null
                store.forgetUnattested()
            }
            if (failure.isBan || failure.isPause) throw failure
            val pace = Pace.after(failure, platform.time.date(), install.pace)
            orNull { store.unattested = UnattestedInstall(install.alias, pace) }
            otherwise(pace)
        }

    /** Null if the install is gone. */
    private suspend fun renew(install: UnattestedInstall): Session? {
        val signer = workingSigner(install.alias)
        try {
            if (signer != null) {
                enroller.report(State.Renewing, null)
                val challenge = api.challenge("session", enroller.bucket)
                return keep(
                    api.token("session", mapOf("install_id" to signer.thumbprint), challenge, signer),
                    signer,
                    install.pace,
                )
            }
        } catch (refusal: RefusedException) {
            if (refusal.action != "enroll") throw refusal
        }
        gone = install.alias
        return null
    }

    /** A busy Keystore looks like a dead key, so it takes three failures. */
    private suspend fun workingSigner(alias: String): Signer? {
        for (wait in listOf(0L, 1_000L, 4_000L)) {
            if (wait > 0) enroller.pause(wait, Failure.of(DeadKeyException()))
            try {
                return Signer.working(platform, alias)
            } catch (error: IOException) {
                if (Failure.of(error).reason != "keystore") throw error
            }
        }
        return null
    }

    /** Null if the gateway does not offer it. */
    private suspend fun enroll(pace: Pace, inSoftware: Boolean): Session? = enroller.retrying {
        // Another process may have enrolled, or the last step, whose reply was lost.
        store.unattested?.takeIf { it.alias != gone }?.let { renew(it) } ?: enrollNewKey(pace, inSoftware)
    }

    private suspend fun enrollNewKey(pace: Pace, inSoftware: Boolean): Session? {
        enroller.report(State.Enrolling, null)
        val (challenge, offer) = api.challengeAndOffer("enroll", enroller.bucket)
        if (offer == null) {
            if (gone != null) store.forgetUnattested()
            return null
        }
        val signer =
            (if (inSoftware) null else orNull { newKey(pace, inSoftware = false) }) ?: newKey(pace, inSoftware = true)
        return keep(
            api.token("enroll", mapOf("platform" to "unattested", "app" to offer), challenge, signer),
            signer,
            pace,
        )
    }

    /** Its name is stored first, so that no key is left behind. */
    private fun newKey(pace: Pace, inSoftware: Boolean): Signer {
        val alias = newAlias(inSoftware)
        store.unattested?.let { store.deleteKey(it.alias) }
        store.unconfirmed = alias
        store.unattested = UnattestedInstall(alias, pace)
        guarded("keystore") { platform.keysOf(alias).generate(alias, ByteArray(32)) }
        return Signer.working(platform, alias)
    }

    private fun keep(token: Token, signer: Signer, pace: Pace): Session {
        orNull { if (store.unconfirmed == signer.alias) store.unconfirmed = null }
        store.token = token
        return enroller.session(token, signer, pace)
    }

    private companion object {
        /** How long the device must keep failing before an install that has had evidence is set aside. */
        const val PATIENCE_WITH_INSTALL = 600_000L
    }
}
