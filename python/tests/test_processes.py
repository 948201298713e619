"""Threads, forks, workers and their ends."""

import ebbdb
import pytest


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_that_come_and_go_lose_no_increment(run_script, tmp_path, method):
    """Only the workers have the store open, so each that ends may be its owner."""
    run_script(f"""
        import multiprocessing, ebbdb

        def count(cache, times):
            for _ in range(times):
                cache.incr("n")
                with ebbdb.Lock(cache, "lock"):
                    cache["locked"] = cache.get("locked", 0) + 1
            global left_open
            left_open = cache

        if __name__ == "__main__":
            cache = ebbdb.Cache("store", durable=False)
            cache.close()
            context = multiprocessing.get_context({method!r})
            workers = [context.Process(target=count, args=(cache, 20 * n)) for n in range(1, 7)]
            [worker.start() for worker in workers]
            [worker.join() for worker in workers]
    """)
    assert not (tmp_path / "store/ebb.sock").exists()
    assert dict(ebbdb.Cache(tmp_path / "store")) == {"n": 420, "locked": 420}


def test_a_child_of_a_busy_process_goes_on_and_does_not_hold_its_lock(run_script):
    printed = run_script("""
        import os, sys, threading, warnings, ebbdb
        warnings.simplefilter("ignore", DeprecationWarning)
        cache, is_done = ebbdb.Cache("store", durable=False), threading.Event()

        def churn():
            while not is_done.is_set():
                ebbdb.Cache("store", durable=False).incr("busy")

        busy = threading.Thread(target=churn)
        busy.start()
        with ebbdb.Lock(cache, "lock") as lock:
            for _ in range(10):
                if (child := os.fork()) == 0:
                    cache.incr("children")
                    ebbdb.Cache("store").incr("children")
                    sys.exit()
                assert os.waitpid(child, 0)[1] == 0 and lock.locked()
        is_done.set()
        print(cache["children"])
    """)
    assert printed == "20"


def test_a_write_survives_a_kill_of_its_process(run_script):
    printed = run_script("""
        import os, signal, ebbdb
        if (child := os.fork()) == 0:
            cache = ebbdb.Cache("store", durable=False)
            cache["k"] = "written"
            os.kill(os.getpid(), signal.SIGKILL)
        os.waitpid(child, 0)
        print(ebbdb.Cache("store")["k"])
    """)
    assert printed == "written"


def test_a_call_that_waits_leaves_the_gil_to_other_threads(run_script):
    """The call can end only if the main thread runs meanwhile, and lets the store's owner go on."""
    printed = run_script("""
        import os, signal, subprocess, sys, threading, ebbdb
        own = "import ebbdb, sys; cache = ebbdb.Cache('store'); print(flush=True); sys.stdin.read()"
        with subprocess.Popen([sys.executable, "-c", own], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
            owner.stdout.readline()
            cache = ebbdb.Cache("store")
            owner.send_signal(signal.SIGSTOP)
            os.waitpid(owner.pid, os.WUNTRACED)
            sys.setswitchinterval(100)
            writer = threading.Thread(target=cache.set, args=("k", 1))
            writer.start()
            owner.send_signal(signal.SIGCONT)
            writer.join()
        print(cache["k"])
    """)
    assert printed == "1"


def test_a_daemon_that_uses_only_a_driver_keeps_the_store_after_its_parent(run_script):
    printed = run_script("""
        import os, sys, warnings, ebbdb, pymongo
        warnings.simplefilter("ignore", DeprecationWarning)
        uri, (parent_ends, held) = ebbdb.uri("store"), os.pipe()
        if os.fork() != 0:
            sys.exit()
        os.close(held)
        os.read(parent_ends, 1)
        with pymongo.MongoClient(uri) as client:
            print(client.app.items.insert_one({"_id": 7}).inserted_id)
    """)
    assert printed == "7"


def test_a_cache_works_in_an_exit_handler_and_in_a_thread_that_outlasts_its_worker(run_script, tmp_path):
    run_script("""
        import atexit
        atexit.register(lambda: cache.set("handler", 1))
        import multiprocessing, threading, ebbdb
        from concurrent.futures import ThreadPoolExecutor
        cache = ebbdb.Cache("store")

        def late():
            threading.main_thread().join()
            for _ in range(20):
                cache.incr("thread")

        def work():
            global idle
            idle = ThreadPoolExecutor()
            idle.submit(cache.get, "k").result()
            threading.Thread(target=late).start()

        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
    """)
    assert dict(ebbdb.Cache(tmp_path / "store")) == {"handler": 1, "thread": 20}


def test_a_lock_works_on_while_the_owner_of_the_store_is_killed(run_script):
    printed = run_script("""
        import subprocess, sys, threading, ebbdb
        own = "import ebbdb, sys; cache = ebbdb.Cache('store'); print(flush=True); sys.stdin.read()"
        for _ in range(15):
            with subprocess.Popen([sys.executable, "-c", own], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
                owner.stdout.readline()
                with ebbdb.Cache("store") as cache:
                    lock = ebbdb.Lock(cache, "job")
                    threading.Timer(0.01, owner.kill).start()
                    while owner.poll() is None:
                        assert lock.acquire(blocking=False)
                        lock.release()
                    print(lock.locked())
    """)
    assert printed.split() == ["False"] * 15
