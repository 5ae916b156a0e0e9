import Primitives

/// A Lua script, which is atomic. All but `drawRates` take one key, and so need one Cluster slot.
///
/// A full Redis refuses a script only at its first write, and only if that one can take memory. So what must work on a
/// full Redis begins with `PERSIST` or `HDEL`.
struct RedisScript {
    private let source: String
    private let digest: String

    /// The fields of an install's hash. `GAPS` are counter values that were skipped, and may still be used.
    private static let fields: String = "local DOCUMENT, COUNTER, GAPS, FAULTS, REVOKED_AT = 'd', 'c', 'g', 'f', 'x'"

    /// `body` finds its key in `key`, and its arguments under these names.
    private init(taking names: String, _ body: String) {
        let count = names.pieces(",").count
        source = "\(Self.fields)\nlocal key, \(names) = KEYS[1], unpack(ARGV, 1, \(count))\n" + body
        digest = source.sha1.hex
    }

    /// With `loading`, the text is sent, which also leaves the script on the node for next time.
    func command(_ key: String, _ arguments: [Bytes], loading: Bool) -> RedisCommand {
        command(keys: [key], arguments, loading: loading)
    }

    func command(keys: [String], _ arguments: [Bytes], loading: Bool) -> RedisCommand {
        var command = RedisCommand(loading ? "EVAL" : "EVALSHA", loading ? source : digest, String(keys.count))
        for key in keys { command.add(key) }
        for argument in arguments { command.add(argument) }
        return command
    }

    /// Gives the node's epoch marker, after writing a new one if its identity has changed or the marker is `stale`.
    /// Replacing a stale one keeps the time of the last loss, since no counter was lost.
    static let marker: RedisScript = RedisScript(
        taking: "identity, random, now, is_new, stale",
        """
        local old = redis.call('GET', key)
        local lost = (not old and is_new == '1') and '0' or now
        if old and string.sub(old, 1, #identity + 1) == identity .. ' ' then
          if old ~= stale then return old end
          lost = string.match(old, '%S*$')
        end
        redis.call('PERSIST', key)
        local new = identity .. ' ' .. random .. ' ' .. lost
        redis.call('SET', key, new)
        return new
        """)

    static let setFormat: RedisScript = RedisScript(
        taking: "format",
        """
        redis.call('PERSIST', key)
        return redis.call('SET', key, format, 'NX')
        """)

    /// Redis numbers the entries by its own clock, so they are trimmed by that one.
    static let announce: RedisScript = RedisScript(
        taking: "name, now, flag, lifetime, is_repeat",
        """
        redis.call('PERSIST', key)
        local id = redis.call('XADD', key, '*', 'install', name, 'at', now, 'deleted', flag, 'repeat', is_repeat)
        redis.call('XTRIM', key, 'MINID', string.format('%.0f', math.max(0, string.match(id, '%d+') - lifetime)))
        return id
        """)

    /// Gives -1 if accepted, -2 if unknown, else the highest value.
    static let advanceCounter: RedisScript = RedisScript(
        taking: "counter, window, ttl",
        """
        local stored, unused, revoked_at = unpack(redis.call('HMGET', key, COUNTER, GAPS, REVOKED_AT))
        if not stored then return -2 end
        local highest, value = tonumber(stored), tonumber(counter)
        local floor = math.max(highest, value) - tonumber(window)
        local fresh, gaps = value > highest, {}
        for gap in string.gmatch(unused or '', '%d+') do
          if tonumber(gap) > floor then
            if tonumber(gap) == value then fresh = true else gaps[#gaps + 1] = gap end
          end
        end
        if not fresh then
          redis.call('HINCRBY', key, FAULTS, 1)
          return highest
        end
        for gap = math.max(highest, floor) + 1, value - 1 do gaps[#gaps + 1] = string.format('%.0f', gap) end
        if value > highest then redis.call('HSET', key, COUNTER, counter) end
        if #gaps > 0 then redis.call('HSET', key, GAPS, table.concat(gaps, ','))
        elseif unused then redis.call('HDEL', key, GAPS) end
        if not revoked_at then redis.call('PEXPIRE', key, ttl) end
        return -1
        """)

    /// `revoked_at` may be empty. Gives 1 if the install is new.
    static let addInstall: RedisScript = RedisScript(
        taking: "document, counter, revoked_at, faults, ttl",
        """
        local known = redis.call('HGET', key, COUNTER)
        if not known then
          redis.call('HSET', key, DOCUMENT, document, COUNTER, counter)
          if faults ~= '0' then redis.call('HSET', key, FAULTS, faults) end
          redis.call('PEXPIRE', key, ttl)
        elseif counter ~= '0' then
          if tonumber(counter) > tonumber(known) then redis.call('HSET', key, COUNTER, counter) end
          redis.call('HDEL', key, GAPS)
        end
        if revoked_at ~= '' then
          redis.call('HSETNX', key, REVOKED_AT, revoked_at)
          redis.call('PERSIST', key)
        end
        return known and 0 or 1
        """)

    /// An empty `ttl` leaves the expiry alone.
    static let replaceInstall: RedisScript = RedisScript(
        taking: "old, new, ttl",
        """
        local stored, revoked_at = unpack(redis.call('HMGET', key, DOCUMENT, REVOKED_AT))
        if stored ~= old then return 0 end
        if #new <= #old then redis.call('HDEL', key, '') end
        redis.call('HSET', key, DOCUMENT, new)
        if ttl ~= '' and not revoked_at then redis.call('PEXPIRE', key, ttl) end
        return 1
        """)

    static let revokeInstall: RedisScript = RedisScript(
        taking: "now",
        """
        if redis.call('EXISTS', key) == 0 then return 0 end
        redis.call('PERSIST', key)
        redis.call('HSETNX', key, REVOKED_AT, now)
        return 1
        """)

    static let unrevokeInstall: RedisScript = RedisScript(
        taking: "ttl",
        """
        if redis.call('HDEL', key, REVOKED_AT) == 1 then redis.call('PEXPIRE', key, ttl) end
        return redis.call('EXISTS', key)
        """)

    /// The items follow the named arguments. Gives the length.
    static let append: RedisScript = RedisScript(
        taking: "ttl, capacity, is_durable",
        """
        if is_durable == '1' then redis.call('PERSIST', key) end
        redis.call('RPUSH', key, unpack(ARGV, 4))
        redis.call('LTRIM', key, '-' .. capacity, -1)
        redis.call('PEXPIRE', key, ttl)
        return redis.call('LLEN', key)
        """)

    /// The items follow the named arguments. Gives the id after which it read, and then each entry's id and item.
    static let exchange: RedisScript = RedisScript(
        taking: "time, count, capacity, lifetime",
        """
        local after = time .. '-' .. count
        if #redis.call('XRANGE', key, after, '+', 'COUNT', 1) == 0 then
          local last = redis.call('XREVRANGE', key, '+', '-', 'COUNT', 1)[1]
          after = last and last[1] or '0-0'
        end
        if #ARGV > 4 then
          redis.call('PERSIST', key)
          local id
          for index = 5, #ARGV do id = redis.call('XADD', key, 'MAXLEN', '~', capacity, '*', 'e', ARGV[index]) end
          redis.call('XTRIM', key, 'MINID', string.format('%.0f', math.max(0, string.match(id, '%d+') - lifetime)))
          redis.call('PEXPIRE', key, lifetime)
        end
        local page = {after}
        for _, entry in ipairs(redis.call('XRANGE', key, '(' .. after, '+', 'COUNT', \(Feed.pageSize))) do
          page[#page + 1] = entry[1]
          page[#page + 1] = entry[2][2]
        end
        return page
        """)

    static let replaceFirst: RedisScript = RedisScript(
        taking: "count, first_sha1, item",
        """
        local first = redis.call('LINDEX', key, 0)
        if not first or redis.sha1hex(first) ~= first_sha1 or redis.call('LLEN', key) < tonumber(count) then return 0 end
        redis.call('LTRIM', key, count - 1, -1)
        redis.call('LSET', key, 0, item)
        return 1
        """)

    static let replaceItem: RedisScript = RedisScript(
        taking: "old, new",
        """
        local index, ttl = redis.call('LPOS', key, old), redis.call('PTTL', key)
        if not index then return 0 end
        redis.call('PERSIST', key)
        redis.call('LSET', key, index, new)
        if ttl > 0 then redis.call('PEXPIRE', key, string.format('%.0f', ttl)) end
        return 1
        """)

    /// Each value follows a `=`; an empty text means absent. An empty `ttl` means no expiry, which also keeps the
    /// `volatile` rules of eviction away.
    static let compareAndSwap: RedisScript = RedisScript(
        taking: "expected, new, ttl",
        """
        local old = redis.call('GET', key)
        if (old and '=' .. old or '') ~= expected then return 0 end
        if #new <= #expected or ttl == '' then redis.call('PERSIST', key) end
        if new == '' then redis.call('DEL', key)
        elseif ttl == '' then redis.call('SET', key, string.sub(new, 2))
        else redis.call('SET', key, string.sub(new, 2), 'PX', ttl) end
        return 1
        """)

    static let increment: RedisScript = RedisScript(
        taking: "limit, ttl",
        """
        if tonumber(redis.call('GET', key) or '0') >= tonumber(limit) then return false end
        local count = redis.call('INCR', key)
        if count == 1 then redis.call('PEXPIRE', key, ttl) end
        return count
        """)

    /// GCRA, with all times in microseconds. A value is the time at which its allowance is full again; one from a clock
    /// that was far ahead is dropped. The first `count` keys are rates, whose member, period and cost follow the named
    /// arguments. Each further key has a command: its name, the number of its other arguments, and those. Gives the
    /// waits, and if all are zero, the commands' replies up to the first that is null.
    ///
    /// After the value's point stands the latest millisecond at which it was drawn on, which counts for a command that
    /// is late or whose clock is behind. To a reader of plain numbers, that adds less than a microsecond.
    static let drawRates: RedisScript = RedisScript(
        taking: "now, skew, is_trial, count",
        """
        now, count = tonumber(now), tonumber(count)
        local stored, present, full_at, waits, is_taken = {}, {}, {}, {}, is_trial == '0'
        for i = 1, count do
          local name, member, period = KEYS[i], ARGV[3 * i + 2], tonumber(ARGV[3 * i + 3])
          if member == '' then stored[i] = redis.call('GET', name) else stored[i] = redis.call('HGET', name, member) end
          local time, last = string.match(stored[i] or '0', '^([^.]*)%.?(%d*)')
          time, last = tonumber(time), tonumber(last) or 0
          if time - now > period + tonumber(skew) then time, last = 0, 0 end
          present[i] = math.max(now, last * 1000)
          full_at[i] = math.max(time, present[i]) + tonumber(ARGV[3 * i + 4])
          waits[i] = math.max(0, full_at[i] - period - present[i])
          if waits[i] > 0 then is_taken = false end
        end
        if not is_taken then return waits end
        local function make_room(name, newcomer)
          local all, kept, least = redis.call('HGETALL', name), 1, nil
          for j = 1, #all, 2 do
            all[j + 1] = tonumber(all[j + 1])
            if all[j + 1] <= now then redis.call('HDEL', name, all[j])
            elseif all[j] ~= newcomer then
              kept = kept + 1
              if not least or all[j + 1] < all[least + 1] then least = j end
            end
          end
          if kept > \(RateDraw.maximumMembers) then redis.call('HDEL', name, all[least]) end
        end
        for i = 1, count do
          local name, member, time = KEYS[i], ARGV[3 * i + 2], string.format('%.0f.%.0f', full_at[i], present[i] / 1000)
          if member == '' then
            redis.call('SET', name, time, 'PX', string.format('%.0f', (full_at[i] - now) / 1000 + 1000))
          else
            redis.call('HSET', name, member, time)
            redis.call('PEXPIRE', name, string.format('%.0f', ARGV[3 * i + 3] / 1000 + 1000))
            if not stored[i] then make_room(name, member) end
          end
        end
        local at = 3 * count + 5
        for i = count + 1, #KEYS do
          local last = at + 1 + tonumber(ARGV[at + 1])
          waits[i] = redis.call(ARGV[at], KEYS[i], unpack(ARGV, at + 2, last))
          if not waits[i] then break end
          at = last + 1
        end
        return waits
        """)

    static let refundRate: RedisScript = RedisScript(
        taking: "now, member, cost",
        """
        local stored
        if member == '' then stored = redis.call('GET', key) else stored = redis.call('HGET', key, member) end
        if not stored then return 0 end
        local full_at, last = string.match(stored, '^([^.]*)(.*)')
        local earlier = string.format('%.0f', full_at - cost) .. last
        if member == '' then redis.call('SET', key, earlier, 'KEEPTTL')
        elseif full_at - cost > tonumber(now) then redis.call('HSET', key, member, earlier)
        else redis.call('HDEL', key, member) end
        return 0
        """)

    static let leaseDue: RedisScript = RedisScript(
        taking: "now, lease_end",
        """
        local id = redis.call('ZRANGEBYSCORE', key, '-inf', now, 'LIMIT', 0, 1)[1]
        if id then redis.call('ZADD', key, lease_end, id) end
        return id
        """)
}
