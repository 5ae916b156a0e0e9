/// Gives freed memory back to the system, which neither allocator does promptly by itself.
void heap_trim(void);
