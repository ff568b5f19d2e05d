package org.cutdeck;

import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;

/** Owns one object of the C API, and keeps it from being freed while a call uses it. */
abstract class NativeObject implements AutoCloseable {
  private static final ThreadLocal<Boolean> CALLED_OUT = ThreadLocal.withInitial(() -> false);

  private final ReentrantReadWriteLock lock = new ReentrantReadWriteLock();
  private long pointer;

  NativeObject(long pointer) {
    lock.writeLock().lock();
    this.pointer = pointer;
    lock.writeLock().unlock();
  }

  abstract void free(long pointer);

  /** Lets a subclass add to an exception that a call on it raised. */
  CutdeckException explain(CutdeckException failure) {
    return failure;
  }

  /** Runs a waker or log listener. The library holds locks meanwhile, so calls back into it are refused. */
  static void callOut(Runnable listener) {
    CALLED_OUT.set(true);
    try {
      listener.run();
    } finally {
      CALLED_OUT.set(false);
    }
  }

  static void refuseIfCalledOut() {
    if (CALLED_OUT.get()) {
      throw new CutdeckException.InvalidState("a waker or log listener must not call cutdeck");
    }
  }

  final <T> T call(LongFunction<T> work) {
    refuseIfCalledOut();
    lock.readLock().lock();
    try {
      if (pointer == 0) {
        throw new CutdeckException.InvalidState("this " + getClass().getSimpleName() + " is closed");
      }
      return work.apply(pointer);
    } catch (CutdeckException failure) {
      throw explain(failure);
    } finally {
      lock.readLock().unlock();
    }
  }

  final void run(LongConsumer work) {
    call(self -> {
      work.accept(self);
      return null;
    });
  }

  /**
   * Runs unless the object is closed. It does not queue behind a waiting {@link #close}, so it can cancel the call
   * that holds that up.
   */
  final void runIfOpen(LongConsumer work) {
    if (lock.readLock().tryLock()) {
      try {
        if (pointer != 0) {
          work.accept(pointer);
        }
      } finally {
        lock.readLock().unlock();
      }
    }
  }

  /** Frees the object, once the calls in flight have ended. Closing it again does nothing. */
  @Override
  public void close() {
    refuseIfCalledOut();
    if (lock.getReadHoldCount() > 0) {
      throw new CutdeckException.InvalidState("a callback must not close the object that called it");
    }
    lock.writeLock().lock();
    try {
      long closing = pointer;
      pointer = 0;
      if (closing != 0) {
        free(closing);
      }
    } finally {
      lock.writeLock().unlock();
    }
  }
}
