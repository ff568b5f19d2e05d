package org.cutdeck;

/** Any failure of cutdeck. There is a subclass for each status of the C API. */
public class CutdeckException extends RuntimeException {
  private static final long serialVersionUID = 1;

  CutdeckException(String message) {
    super(message);
  }

  /** Called by the glue, with a status from cutdeck.h. */
  private static CutdeckException of(int status, byte[] utf8) {
    String message = Cutdeck.text(utf8);
    switch (status) {
      case -1: return new InvalidArgument(message);
      case -2: return new InvalidOption(message);
      case -3: return new InvalidState(message);
      case -4: return new NotFound(message);
      case -5: return new MissingMapOutput(message);
      case -7: return new Corrupt(message);
      case -8: return new Unsupported(message);
      case -9: return new Io(message);
      case -10: return new OutOfMemory(message);
      case -11: return new LimitExceeded(message);
      case -12: return new Cancelled(message);
      case -13: return new CallbackFailed(message);
      case -14: return new Overflow(message);
      case -15: return new Panic(message);
      default: return new CutdeckException(message + " (status " + status + ")");
    }
  }

  /** A block is missing, cut or damaged. Report it lost, and run its map again. */
  public static final class FetchFailed extends CutdeckException {
    private static final long serialVersionUID = 1;
    /** The directory or URL that should have held the block. */
    public final String location;
    public final int shuffleId;
    public final long mapId;
    public final int mapIndex;
    /** The first partition that could not be read. */
    public final int partition;

    /** Called by the glue. */
    private FetchFailed(byte[] message, byte[] location, int shuffleId, long mapId, int mapIndex, int partition) {
      super(Cutdeck.text(message));
      this.location = Cutdeck.text(location);
      this.shuffleId = shuffleId;
      this.mapId = mapId;
      this.mapIndex = mapIndex;
      this.partition = partition;
    }
  }

  /** An argument is wrong. The call changed nothing. */
  public static final class InvalidArgument extends CutdeckException {
    private static final long serialVersionUID = 1;

    InvalidArgument(String message) {
      super(message);
    }
  }

  /** An option's key or value is wrong. */
  public static final class InvalidOption extends CutdeckException {
    private static final long serialVersionUID = 1;

    InvalidOption(String message) {
      super(message);
    }
  }

  /** The call is out of order, or the object is closed. */
  public static final class InvalidState extends CutdeckException {
    private static final long serialVersionUID = 1;

    InvalidState(String message) {
      super(message);
    }
  }

  /** The shuffle is not registered with this manager. */
  public static final class NotFound extends CutdeckException {
    private static final long serialVersionUID = 1;

    NotFound(String message) {
      super(message);
    }
  }

  /** A map in the range has no committed output. */
  public static final class MissingMapOutput extends CutdeckException {
    private static final long serialVersionUID = 1;

    MissingMapOutput(String message) {
      super(message);
    }
  }

  /** Bytes do not match their checksum or format. */
  public static final class Corrupt extends CutdeckException {
    private static final long serialVersionUID = 1;

    Corrupt(String message) {
      super(message);
    }
  }

  /** The request needs a newer or fuller build of the library. */
  public static final class Unsupported extends CutdeckException {
    private static final long serialVersionUID = 1;

    Unsupported(String message) {
      super(message);
    }
  }

  /** A disk or network operation failed. */
  public static final class Io extends CutdeckException {
    private static final long serialVersionUID = 1;

    Io(String message) {
      super(message);
    }
  }

  /** The budget, or the system, cannot give the memory that the call needs. */
  public static final class OutOfMemory extends CutdeckException {
    private static final long serialVersionUID = 1;

    OutOfMemory(String message) {
      super(message);
    }
  }

  /** The input is past a stated limit. */
  public static final class LimitExceeded extends CutdeckException {
    private static final long serialVersionUID = 1;

    LimitExceeded(String message) {
      super(message);
    }
  }

  /** The task was cancelled. */
  public static final class Cancelled extends CutdeckException {
    private static final long serialVersionUID = 1;

    Cancelled(String message) {
      super(message);
    }
  }

  /** A comparator or combiner failed. What it threw is the cause. */
  public static final class CallbackFailed extends CutdeckException {
    private static final long serialVersionUID = 1;

    CallbackFailed(String message) {
      super(message);
    }
  }

  /** An integer sum overflowed. */
  public static final class Overflow extends CutdeckException {
    private static final long serialVersionUID = 1;

    Overflow(String message) {
      super(message);
    }
  }

  /** A bug in cutdeck was caught. The object refuses more work, and can still be closed. */
  public static final class Panic extends CutdeckException {
    private static final long serialVersionUID = 1;

    Panic(String message) {
      super(message);
    }
  }

  /** The native library could not be loaded. */
  public static final class LibraryUnavailable extends CutdeckException {
    private static final long serialVersionUID = 1;

    LibraryUnavailable(String message) {
      super(message);
    }
  }
}
