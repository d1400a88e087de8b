# Real processes and real clients. Run these through the root Makefile, which builds ../bin/tercet first.
# Needs Linux, Go, Java 17 with Maven, Python 3.11 and Node.js 20; everything else goes into ../.cache/e2e.
#
#   make interop ARGS='-run /sarama'      ARGS goes to go test
#   make bench ARGS='-case failover'      ARGS goes to the benchmark; -help lists its flags
#   make chaos ARGS='-duration 90s'       likewise; it needs ../bin/tercet-failpoints

CACHE := $(abspath ../.cache/e2e)
VENV := $(CACHE)/librdkafka
JS := $(CACHE)/kafkajs
JAVA := $(CACHE)/java
SPRING := $(CACHE)/spring
ROCKETMQ := $(CACHE)/rocketmq-4.9.8 $(CACHE)/rocketmq-5.3.3
CLASSES := $(JAVA)/Driver.class $(ROCKETMQ:=/Main.class) $(SPRING)/Application.class

.PHONY: interop bench chaos lint drivers

interop: drivers
	go test ./history ./bench
	go test -count=1 -timeout=30m -parallel=8 -v ./interop $(ARGS)

bench:
	go build -o $(CACHE)/bench ./bench
	$(CACHE)/bench $(ARGS)

chaos:
	go build -o $(CACHE)/chaos ./chaos
	$(CACHE)/chaos $(ARGS)

# Java's linter is its compiler, which always runs with every warning fatal.
lint: $(VENV)/linters-installed $(JS)/driver.js $(JS)/eslint.config.js $(JS)/tsconfig.json $(CLASSES)
	$(VENV)/bin/ruff check --no-cache clients/librdkafka
	$(VENV)/bin/ruff format --no-cache --check clients/librdkafka
	$(VENV)/bin/mypy --strict --cache-dir $(CACHE)/mypy clients/librdkafka
	cd $(JS) && node_modules/.bin/eslint --max-warnings 0 driver.js && node_modules/.bin/tsc

drivers: $(VENV)/installed $(JS)/driver.js $(CLASSES)
	go build -o $(CACHE)/ ./clients/franzgo ./clients/sarama ./clients/rocketmqgo

$(VENV)/installed: clients/librdkafka/requirements.txt
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@

$(VENV)/linters-installed: clients/librdkafka/requirements-lint.txt $(VENV)/installed
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@

$(JS)/installed: clients/kafkajs/package.json clients/kafkajs/package-lock.json
	mkdir -p $(JS)
	cp $^ $(JS)
	cd $(JS) && npm ci --ignore-scripts --loglevel=error
	touch $@

# Node looks for packages beside the script, so the sources are copied to where those are.
$(JS)/driver.js $(JS)/eslint.config.js $(JS)/tsconfig.json: $(JS)/%: clients/kafkajs/% $(JS)/installed
	cp $< $@

define fetch-jars
rm -rf $(@D)
mkdir -p $(@D)
cp $< $(@D)
mvn --quiet --batch-mode -f $(@D)/pom.xml dependency:copy-dependencies -DoutputDirectory=lib $(1)
touch $@
endef

compile = javac -Xlint:all -Werror --release 17 -encoding UTF-8 -proc:none -cp '$(@D)/lib/*' -d $(@D) $(filter %.java,$^)

$(JAVA)/installed $(SPRING)/installed: $(CACHE)/%/installed: clients/%/pom.xml
	$(call fetch-jars)

$(ROCKETMQ:=/installed): $(CACHE)/rocketmq-%/installed: clients/rocketmq/pom.xml
	$(call fetch-jars,-Drocketmq.version=$*)

$(JAVA)/Driver.class: clients/java/Driver.java $(JAVA)/installed
	$(compile)

$(ROCKETMQ:=/Main.class): %/Main.class: $(wildcard clients/rocketmq/*.java) %/installed
	$(compile)

$(SPRING)/Application.class: clients/spring/Application.java clients/rocketmq/Checks.java $(SPRING)/installed
	$(compile)
