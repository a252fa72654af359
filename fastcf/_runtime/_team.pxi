# The threads that share the loops of jobs. They never hold the GIL, and one job at a time leads them.
# Each has its own range of a loop, which keeps its data in its cache, and takes from the others' when that is done.
# So nobody waits for a thread that is asleep or has no core, but only for a piece that has been started.

cdef extern from "<time.h>" nogil:
    cdef struct timespec:
        long tv_sec, tv_nsec
    int timespec_get(timespec* now, int base)
    enum: TIME_UTC

cdef extern from "Python.h" nogil:
    void* PyThread_allocate_lock()
    int PyThread_acquire_lock_timed(void* lock, long long microseconds, int interruptible)
    void PyThread_release_lock(void* lock)
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept nogil, void* argument)

cdef extern from * nogil:
    enum: IN_ORDER "__ATOMIC_SEQ_CST"
    index atomic_load "__atomic_load_n"(index* at, int order)
    index atomic_add "__atomic_fetch_add"(index* at, index value, int order)
    index atomic_swap "__atomic_exchange_n"(index* at, index value, int order)

cdef enum:
    MOST_MEMBERS = 1024
    SPIN_MICROSECONDS = 200  # before sleeping; waking a thread takes about 50
    NAP_MICROSECONDS = 20


cdef struct Member:
    index next, end  # its range of the loop
    index asleep
    void* alarm  # a held lock to sleep on
    index spacing[12]  # keeps members out of each other's cache lines


cdef struct Team:
    index size, cores  # the size counts the leader, which is member 0
    index jobs  # that are running, with the team or without
    index led
    unsigned long main_thread  # which handles signals
    index round  # odd while a loop is open
    index wanted, inside  # members for this loop, and how many helpers are in it
    Frame start
    const Step* loop
    index spacing[16]
    Member members[MOST_MEMBERS]


cdef Team team


cdef double microseconds() noexcept nogil:
    cdef timespec now
    timespec_get(&now, TIME_UTC)
    return now.tv_sec * 1e6 + now.tv_nsec * 1e-3


cdef bint has_passed(double since, double duration) noexcept nogil:
    return not 0 <= microseconds() - since < duration  # the clock may be set back


cdef void take_pieces(index me) noexcept nogil:
    cdef Frame frame = team.start
    cdef Member* owner
    cdef index turn, piece
    frame.member = me
    for turn in range(team.wanted):
        owner = &team.members[(me + turn) % team.wanted]
        while True:
            piece = atomic_add(&owner.next, 1, IN_ORDER)
            if piece >= owner.end or run_piece(&frame, team.loop, piece) != GO_ON:
                break


cdef bint is_called(index me, index last_round) noexcept nogil:
    cdef index round = atomic_load(&team.round, IN_ORDER)
    return round % 2 and round != last_round and me < atomic_load(&team.wanted, IN_ORDER)


cdef void wait_for_loop(index me, index last_round) noexcept nogil:
    cdef Member* member = &team.members[me]
    cdef double since = microseconds()
    while not is_called(me, last_round):
        if has_passed(since, SPIN_MICROSECONDS) or me + atomic_load(&team.jobs, IN_ORDER) > team.cores:
            atomic_swap(&member.asleep, 1, IN_ORDER)
            # Whoever clears the flag decides: if the leader did, it has rung the alarm.
            if not (is_called(me, last_round) and atomic_swap(&member.asleep, 0, IN_ORDER)):
                PyThread_acquire_lock_timed(member.alarm, -1, 0)
            since = microseconds()


cdef void help_for_ever(void* number) noexcept nogil:
    cdef index me = <index> number, round = 0
    while True:
        wait_for_loop(me, round)
        atomic_add(&team.inside, 1, IN_ORDER)
        round = atomic_load(&team.round, IN_ORDER)  # the loop may have closed meanwhile
        if round % 2 and me < team.wanted:
            take_pieces(me)
        atomic_add(&team.inside, -1, IN_ORDER)


cdef bint share_loop(Frame* frame, const Step* loop, index pieces) noexcept nogil:
    """Run the loop with the team. False, with nothing done, if it is busy or other jobs have the cores."""
    cdef index free_cores = team.cores - atomic_load(&team.jobs, IN_ORDER), me
    cdef index wanted = min(loop.target, pieces, team.size, 1 + free_cores)
    if wanted < 2 or atomic_swap(&team.led, 1, IN_ORDER):
        return False
    team.start = frame[0]
    team.loop = loop
    atomic_swap(&team.wanted, wanted, IN_ORDER)
    for me in range(wanted):
        team.members[me].next = pieces * me // wanted
        team.members[me].end = pieces * (me + 1) // wanted
    atomic_add(&team.round, 1, IN_ORDER)
    for me in range(1, wanted):
        if atomic_swap(&team.members[me].asleep, 0, IN_ORDER):
            PyThread_release_lock(team.members[me].alarm)
    take_pieces(0)
    atomic_add(&team.round, 1, IN_ORDER)
    cdef double since = microseconds()
    while atomic_load(&team.inside, IN_ORDER):
        if has_passed(since, SPIN_MICROSECONDS):  # a helper may need this core
            PyThread_acquire_lock_timed(team.members[0].alarm, NAP_MICROSECONDS, 0)
            check_signals(frame.run)
    atomic_swap(&team.led, 0, IN_ORDER)
    return True


cdef void grow_team(index size) noexcept:
    """Needs the GIL. If the system refuses a thread, the team stays smaller."""
    cdef Member* member
    while team.size < min(size, team.cores):
        member = &team.members[team.size]
        if member.alarm == NULL:
            member.alarm = PyThread_allocate_lock()
            if member.alarm == NULL:
                return
            PyThread_acquire_lock_timed(member.alarm, 0, 0)
        if team.size and PyThread_start_new_thread(help_for_ever, <void*> team.size) == <unsigned long> -1:
            return
        team.size += 1


def configure(index cores, main_thread):
    """The team never keeps more threads than `cores` busy."""
    team.cores, team.main_thread = min(cores, MOST_MEMBERS), main_thread


def forget_team():
    """For a forked child, which has none of the threads."""
    cdef index cores = team.cores
    memset(&team, 0, sizeof(team))
    configure(cores, PyThread_get_thread_ident())
