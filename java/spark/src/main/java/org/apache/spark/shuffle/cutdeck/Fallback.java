package org.apache.spark.shuffle.cutdeck;

/** Why a shuffle runs Spark's own code. */
public enum Fallback {
  DISABLED("spark.cutdeck.enabled is false"),
  UNKNOWN_SPARK("this Spark version is not supported"),
  NO_LIBRARY("the native library could not be loaded"),
  STORAGE_PLUGIN("spark.shuffle.sort.io.plugin.class stores output elsewhere"),
  CUSTOM_CODEC("spark.io.compression.codec names a class of its own"),
  CUSTOM_CIPHER("spark.io.crypto.cipher.transformation names another cipher"),
  SERIALIZER("its serializer cannot relocate records"),
  PARTITION_COUNT("it has no partitions, or more than 16,777,216"),
  DIRECT_READER("Delta's optimized write reads its blocks without the shuffle manager");

  final String explanation;

  Fallback(String explanation) {
    this.explanation = explanation;
  }
}
