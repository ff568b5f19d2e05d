.PHONY: jni jars demo-spark soak-java soak-spark-memory test-java lint-java

# Maven has no lock of its own on the target folders.
MVN := flock java/pom.xml mvn --batch-mode --quiet --file java/pom.xml
jni_libraries = $(patsubst %,target/java/native/linux-%/libcutdeck_jni.so,$(1))
JNI_LIBRARY := $(call jni_libraries,$(HOST_ARCH))
JNI_SOURCES := $(wildcard java/jni/*.c)
# The compiler ends before a second tier of its JIT would pay.
JAVAC := javac -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -proc:none
JDK = $(patsubst %/bin/javac,%,$(realpath $(shell command -v javac)))
JNI_CFLAGS = -std=gnu11 -O2 -fPIC $(WARNINGS) -Wmissing-prototypes -Wno-unused-parameter \
	-Iinclude -Itarget/java/include -isystem $(JDK)/include -isystem $(JDK)/include/linux
WRAPPER_SOURCES := $(shell find java/wrapper/src/main -name '*.java')
SPARK_JAR := dist/cutdeck-spark-$(VERSION).jar
WRAPPER_JAR := dist/cutdeck-$(VERSION).jar

target/java/include/org_cutdeck_Manager.h: $(WRAPPER_SOURCES) include/cutdeck.h java/check_constants.py
	python3 java/check_constants.py
	@$(JAVAC) -h $(@D) -d target/java/classes $(WRAPPER_SOURCES)
	@touch $@

# One file holds the glue and the library. Zig links it against glibc 2.17, and -z defs makes any
# newer symbol an error. The unwinder comes from Zig too, so the file needs nothing but glibc.
# Libraries for processors that are not in ARCHS are deleted, or Maven would pack stale ones.
$(call jni_libraries,$(ALL_ARCHS)): $(call jni_libraries,%): $(JNI_SOURCES) $(wildcard java/jni/*.h) java/jni/exports.map \
		include/cutdeck.h target/java/include/org_cutdeck_Manager.h $$(call release_dir,$$*)/libcutdeck.a $(LICENSES)
	rm -rf $(foreach arch,$(filter-out $(ARCHS),$(ALL_ARCHS)),{target/java,java/wrapper/target/classes/org/cutdeck}/native/linux-$(arch))
	mkdir -p $(@D)
	$(call for_arch,$*) packaging/zig-cc $(JNI_CFLAGS) -shared -s -o $@ $(JNI_SOURCES) $(filter %.a,$^) \
		-lunwind -lpthread -ldl -lm -Wl,--version-script=java/jni/exports.map,--gc-sections,-z,defs,-z,nodelete

jni: $(call jni_libraries,$(ARCHS))

$(SPARK_JAR): $(call jni_libraries,$(ARCHS)) $(wildcard java/pom.xml java/*/pom.xml) $(WRAPPER_SOURCES) \
		$(shell find java/spark/src/main -type f)
	$(MVN) package -Dmaven.test.skip
	mkdir -p dist
	cp java/wrapper/target/cutdeck-$(VERSION).jar $(WRAPPER_JAR)
	cp java/spark/target/cutdeck-spark-$(VERSION)-shaded.jar $@

jars: $(SPARK_JAR) ## Build the jars in dist/, for this processor or for ARCHS

QUIET_SPARK := -Dlog4j.configurationFile=bench/jvm/log4j2.properties
WITH_PLUGIN := --jars $(SPARK_JAR) --conf spark.shuffle.manager=org.apache.spark.shuffle.cutdeck.CutdeckShuffleManager

demo-spark: $(SPARK_JAR) ## Race a Spark job with and without cutdeck
	tools/pyspark 4.3.0 --master 'local[2]' $(WITH_PLUGIN) --driver-java-options $(QUIET_SPARK) java/demo/shuffle_race.py

soak: soak-spark-memory
soak-spark-memory: $(SPARK_JAR)
	tools/pyspark 4.3.0 --master 'local[16]' $(WITH_PLUGIN) \
		--driver-java-options '$(QUIET_SPARK) -Xms1g -XX:+AlwaysPreTouch' java/soak/resident_memory.py

with-release-build: test-java
test-java: $(JNI_LIBRARY) ## Run the Java wrapper's tests
	$(MVN) test
	java/check-library $(JNI_LIBRARY)

soak: soak-java
soak-java: $(JNI_LIBRARY)
	$(MVN) test --projects wrapper -Dtest='ExitTest,*Soak' -Dexits=50

lint: lint-java
lint-java: target/java/include/org_cutdeck_Manager.h
	$(CC) $(JNI_CFLAGS) -fsyntax-only $(JNI_SOURCES)
	$(MVN) test-compile

# The JVM parts of the `spark` suite, and of the `engine` suite's system `java`.
# $(call bench_jar,CLASS PATH) compiles the rule's Java files into its target.
bench_jar = rm -rf $@.classes && \
	$(JAVAC) -Xlint:all,-path,-classfile -Werror -cp "$(1)" -d $@.classes $(filter %.java,$^) && \
	jar --create --file $@ -C $@.classes .

target/bench/spark-jobs.jar: $(wildcard bench/spark/jvm/*.java)
	$(call bench_jar,$$(tools/spark-home 4.3.0)/jars/*)

target/bench/wrapper-harness.jar: $(SPARK_JAR) bench/wrapper/WrapperHarness.java \
		$(addprefix bench/jvm/,Harness.java Request.java Table.java Tally.java)
	$(call bench_jar,$(WRAPPER_JAR))

lint-bench: target/bench/spark-jobs.jar target/bench/wrapper-harness.jar
