//! weir without mimalloc, whose blocks valgrind cannot see. `scripts/leaks` runs it.

fn main() {
    weir::run()
}
