import Primitives

/// A Lua script on one key, so that it is atomic and needs one Cluster slot.
///
/// An install is a hash: `d` document, `c` counter, `g` unused counter values, `f` counter faults, `x` revoked at.
///
/// A full Redis refuses a script only at its first write, and only if that one can take memory. So what must work on a
/// full Redis begins with `PERSIST` or `HDEL`.
struct RedisScript {
    private let source: String
    private let digest: String

    private init(_ source: String) {
        self.source = source
        digest = source.sha1.hex
    }

    /// With `loading`, the text is sent, which also leaves the script on the node for next time.
    func command(_ key: String, _ arguments: [Bytes], loading: Bool) -> RedisCommand {
        var command = loading ? RedisCommand("EVAL", source, "1", key) : RedisCommand("EVALSHA", digest, "1", key)
        for argument in arguments { command.add(argument) }
        return command
    }

    /// Takes the node's identity, a random text, the time, whether the store is new, and a marker to replace or
    /// nothing. Such a replacement keeps the time of the last loss, since no counter was lost.
    static let marker: RedisScript = RedisScript(
        """
        local old = redis.call('GET', KEYS[1])
        local lost = (not old and ARGV[4] == '1') and '0' or ARGV[3]
        if old and string.sub(old, 1, #ARGV[1] + 1) == ARGV[1] .. ' ' then
          if old ~= ARGV[5] then return old end
          lost = string.match(old, '%S*$')
        end
        redis.call('PERSIST', KEYS[1])
        local new = ARGV[1] .. ' ' .. ARGV[2] .. ' ' .. lost
        redis.call('SET', KEYS[1], new)
        return new
        """)

    /// Takes the format.
    static let setFormat: RedisScript = RedisScript(
        """
        redis.call('PERSIST', KEYS[1])
        return redis.call('SET', KEYS[1], ARGV[1], 'NX')
        """)

    /// Takes the install, the time, whether it was deleted, and how long entries are kept. Redis numbers the entries
    /// by its own clock, so they are trimmed by that one.
    static let announce: RedisScript = RedisScript(
        """
        redis.call('PERSIST', KEYS[1])
        local id = redis.call('XADD', KEYS[1], '*', 'install', ARGV[1], 'at', ARGV[2], 'deleted', ARGV[3])
        redis.call('XTRIM', KEYS[1], 'MINID', string.format('%.0f', math.max(0, string.match(id, '%d+') - ARGV[4])))
        return id
        """)

    /// Takes the value, the window and the lifetime. Gives -1 if accepted, -2 if unknown, else the highest value.
    static let advanceCounter: RedisScript = RedisScript(
        """
        local found = redis.call('HMGET', KEYS[1], 'c', 'g', 'x')
        if not found[1] then return -2 end
        local highest, value = tonumber(found[1]), tonumber(ARGV[1])
        local floor = math.max(highest, value) - tonumber(ARGV[2])
        local fresh, gaps = value > highest, {}
        for gap in string.gmatch(found[2] or '', '%d+') do
          if tonumber(gap) > floor then
            if tonumber(gap) == value then fresh = true else gaps[#gaps + 1] = gap end
          end
        end
        if not fresh then
          redis.call('HINCRBY', KEYS[1], 'f', 1)
          return highest
        end
        for gap = math.max(highest, floor) + 1, value - 1 do gaps[#gaps + 1] = string.format('%.0f', gap) end
        if value > highest then redis.call('HSET', KEYS[1], 'c', ARGV[1]) end
        if #gaps > 0 then redis.call('HSET', KEYS[1], 'g', table.concat(gaps, ','))
        elseif found[2] then redis.call('HDEL', KEYS[1], 'g') end
        if not found[3] then redis.call('PEXPIRE', KEYS[1], ARGV[3]) end
        return -1
        """)

    /// Takes the document, the counter, the time of revocation or nothing, the faults and the lifetime.
    static let addInstall: RedisScript = RedisScript(
        """
        local counter = redis.call('HGET', KEYS[1], 'c')
        if not counter then
          redis.call('HSET', KEYS[1], 'd', ARGV[1], 'c', ARGV[2])
          if ARGV[4] ~= '0' then redis.call('HSET', KEYS[1], 'f', ARGV[4]) end
          redis.call('PEXPIRE', KEYS[1], ARGV[5])
        elseif ARGV[2] ~= '0' then
          if tonumber(ARGV[2]) > tonumber(counter) then redis.call('HSET', KEYS[1], 'c', ARGV[2]) end
          redis.call('HDEL', KEYS[1], 'g')
        end
        if ARGV[3] ~= '' then
          redis.call('HSETNX', KEYS[1], 'x', ARGV[3])
          redis.call('PERSIST', KEYS[1])
        end
        return counter and 0 or 1
        """)

    /// Takes the old document, the new one, and a lifetime or nothing.
    static let replaceInstall: RedisScript = RedisScript(
        """
        local found = redis.call('HMGET', KEYS[1], 'd', 'x')
        if found[1] ~= ARGV[1] then return 0 end
        if #ARGV[2] <= #ARGV[1] then redis.call('HDEL', KEYS[1], '') end
        redis.call('HSET', KEYS[1], 'd', ARGV[2])
        if ARGV[3] ~= '' and not found[2] then redis.call('PEXPIRE', KEYS[1], ARGV[3]) end
        return 1
        """)

    /// Takes the time.
    static let revokeInstall: RedisScript = RedisScript(
        """
        if redis.call('EXISTS', KEYS[1]) == 0 then return 0 end
        redis.call('PERSIST', KEYS[1])
        redis.call('HSETNX', KEYS[1], 'x', ARGV[1])
        return 1
        """)

    /// Takes the lifetime.
    static let unrevokeInstall: RedisScript = RedisScript(
        """
        if redis.call('HDEL', KEYS[1], 'x') == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
        return redis.call('EXISTS', KEYS[1])
        """)

    /// Takes the lifetime, the capacity, whether a full Redis must take them, and the items. Gives the length.
    static let append: RedisScript = RedisScript(
        """
        if ARGV[3] == '1' then redis.call('PERSIST', KEYS[1]) end
        redis.call('RPUSH', KEYS[1], unpack(ARGV, 4))
        redis.call('LTRIM', KEYS[1], '-' .. ARGV[2], -1)
        redis.call('PEXPIRE', KEYS[1], ARGV[1])
        return redis.call('LLEN', KEYS[1])
        """)

    /// Takes the number of items, the SHA-1 of the first, and the item that replaces them.
    static let replaceFirst: RedisScript = RedisScript(
        """
        local first, count = redis.call('LINDEX', KEYS[1], 0), tonumber(ARGV[1])
        if not first or redis.sha1hex(first) ~= ARGV[2] or redis.call('LLEN', KEYS[1]) < count then return 0 end
        redis.call('LTRIM', KEYS[1], count - 1, -1)
        redis.call('LSET', KEYS[1], 0, ARGV[3])
        return 1
        """)

    /// Takes the old value, the new one and the lifetime. Each value follows a `=`; an empty text means absent.
    static let compareAndSwap: RedisScript = RedisScript(
        """
        local old = redis.call('GET', KEYS[1])
        if (old and '=' .. old or '') ~= ARGV[1] then return 0 end
        if #ARGV[2] <= #ARGV[1] then redis.call('PERSIST', KEYS[1]) end
        if ARGV[2] == '' then redis.call('DEL', KEYS[1])
        else redis.call('SET', KEYS[1], string.sub(ARGV[2], 2), 'PX', ARGV[3]) end
        return 1
        """)

    /// Takes the limit and the lifetime.
    static let increment: RedisScript = RedisScript(
        """
        if tonumber(redis.call('GET', KEYS[1]) or '0') >= tonumber(ARGV[1]) then return false end
        local count = redis.call('INCR', KEYS[1])
        if count == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
        return count
        """)

    /// Takes the time, the period, the gap between admissions and the skew that clocks may have, in microseconds. The
    /// value is the time at which the allowance is whole again; one from a clock that was far ahead is dropped.
    /// Gives the wait in microseconds.
    static let rateLimit: RedisScript = RedisScript(
        """
        local now, period = tonumber(ARGV[1]), tonumber(ARGV[2])
        local stored = tonumber(redis.call('GET', KEYS[1]) or '0')
        if stored - now > period + tonumber(ARGV[4]) then stored = 0 end
        local whole = math.max(stored, now) + tonumber(ARGV[3])
        if whole - period > now then return whole - period - now end
        redis.call('SET', KEYS[1], string.format('%.0f', whole), 'PX', string.format('%.0f', (whole - now) / 1000 + 1000))
        return 0
        """)

    /// Takes the gap between admissions, in microseconds.
    static let refundRate: RedisScript = RedisScript(
        """
        local whole = redis.call('GET', KEYS[1])
        if whole then redis.call('SET', KEYS[1], string.format('%.0f', whole - ARGV[1]), 'KEEPTTL') end
        return 0
        """)

    /// Takes the time and the end of the lease.
    static let leaseDue: RedisScript = RedisScript(
        """
        local id = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', 0, 1)[1]
        if id then redis.call('ZADD', KEYS[1], ARGV[2], id) end
        return id
        """)
}
