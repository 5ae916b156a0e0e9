package attestgate

import java.io.Closeable
import java.io.File
import java.io.FileOutputStream
import java.io.IOException
import java.io.RandomAccessFile
import java.util.Collections

/**
 * One file for each text, which several processes may share. [locate] gives the directory, and is first called off the
 * main thread.
 */
public class FileStorage(locate: () -> File) : Storage {
    private val directory: File by lazy(locate)

    override fun read(name: String): String? = File(directory, name).takeIf(File::exists)?.readText()

    override fun write(name: String, value: String?) {
        val file = File(directory, name)
        if (value == null) {
            if (!file.delete() && file.exists()) throw IOException("cannot delete $file")
            return
        }
        // A temporary file of its own, since another process may be writing the same name.
        val draft = File.createTempFile("draft", ".new", directory.apply { mkdirs() })
        try {
            FileOutputStream(draft).use {
                it.write(value.toByteArray())
                it.fd.sync()
            }
            if (!draft.renameTo(file)) throw IOException("cannot write $file")
        } finally {
            draft.delete()
        }
    }

    override fun tryLock(name: String): Closeable? {
        val path = File(directory.apply { mkdirs() }, "$name.lock").canonicalPath
        if (!held.add(path)) return null
        var file: RandomAccessFile? = null
        val release = Closeable {
            try {
                file?.close()
            } finally {
                held.remove(path)
            }
        }
        var isLocked = false
        try {
            file = RandomAccessFile(path, "rw")
            isLocked = file.channel.tryLock() != null
        } finally {
            if (!isLocked) release.close()
        }
        return release.takeIf { isLocked }
    }

    private companion object {
        /** Closing any descriptor of a file drops the whole process's lock on it, so each is opened once at a time. */
        val held: MutableSet<String> = Collections.synchronizedSet(HashSet())
    }
}
