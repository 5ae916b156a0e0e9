// Searches that take sixteen bytes at a time. The same loops with Swift's SIMD16 take many times the instructions.
typedef unsigned char shim_block __attribute__((vector_size(16)));
typedef bool shim_marks __attribute__((ext_vector_type(16)));

// One bit for each byte of a block for which the comparison holds.
#define SHIM_MARKS(comparison) __builtin_bit_cast(uint16_t, __builtin_convertvector((comparison), shim_marks))

static inline shim_block shim_load_block(const unsigned char *bytes) {
    shim_block block;
    memcpy(&block, bytes, sizeof(block));
    return block;
}

static inline size_t shim_first_control(const unsigned char *bytes, size_t count) {
    size_t index = 0;
    if (count < sizeof(shim_block)) {
        while (index < count && bytes[index] >= 0x20 && bytes[index] != 0x7f) index++;
        return index;
    }
    const size_t last = count - sizeof(shim_block);
    for (; index < last; index += sizeof(shim_block)) {
        shim_block next = shim_load_block(bytes + index);
        uint16_t found = SHIM_MARKS((next < 0x20) | (next == 0x7f));
        if (found) return index + __builtin_ctz(found);
    }
    // The last block overlaps the one before it.
    shim_block next = shim_load_block(bytes + last);
    uint16_t found = SHIM_MARKS((next < 0x20) | (next == 0x7f));
    return found ? last + __builtin_ctz(found) : count;
}

// Stops early where less than a block is left.
static inline size_t shim_skip_word(const unsigned char *bytes, size_t count) {
    size_t index = 0;
    for (; count - index >= sizeof(shim_block); index += sizeof(shim_block)) {
        shim_block next = shim_load_block(bytes + index);
        uint16_t found = SHIM_MARKS(((next | 0x20) - 'a' > 25) & (next - '0' > 9) & (next != '-'));
        if (found) return index + __builtin_ctz(found);
    }
    return index;
}

static inline __attribute__((always_inline)) size_t shim_skip_plain_json(
    const unsigned char *bytes, size_t count, size_t index) {
    if (index > count) return count;
    for (; count - index >= sizeof(shim_block); index += sizeof(shim_block)) {
        shim_block next = shim_load_block(bytes + index);
        uint16_t found = SHIM_MARKS((next < 0x20) | (next > 0x7f) | (next == '"') | (next == '\\'));
        if (found) return index + __builtin_ctz(found);
    }
    while (index < count && bytes[index] >= 0x20 && bytes[index] <= 0x7f && bytes[index] != '"' && bytes[index] != '\\')
        index++;
    return index;
}
