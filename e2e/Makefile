# Real processes and real clients. Run these through the root Makefile, which builds ../bin/tercet first.
# Needs Linux, Go, Java 17 with Maven, Python 3.11, Node.js 20 and Chromium; everything else goes into ../.cache/e2e.
#
#   make interop ARGS='-run /sarama'      ARGS goes to go test
#   make kgo-suite RUN=TestTxnEtl         franz-go's own tests, or those that match RUN
#   make migration                        MirrorMaker 2, from Apache Kafka into Tercet
#   make bench ARGS='-case failover'      ARGS goes to the benchmark; -help lists its flags
#   make chaos ARGS='-duration 90s'       likewise; it needs ../bin/tercet-failpoints

export CGO_ENABLED := 0

# Two runs of Maven 3.8 must not write to its repository at once.
.NOTPARALLEL:

# A JVM that lives for seconds gains nothing from the optimizing compiler or a parallel collector.
BRIEF_JVM := -XX:TieredStopAtLevel=1 -XX:+UseSerialGC

CACHE := $(abspath ../.cache/e2e)
VENV := $(CACHE)/librdkafka
AMQP_VENV := $(CACHE)/amqppython
JS := $(CACHE)/nodejs
SCRIPTS := $(JS)/amqplib.js $(JS)/kafkajs.js
BROWSER := $(CACHE)/browser
BROWSER_CONFIGS := $(addprefix $(BROWSER)/,eslint.config.js tsconfig.json tsconfig.console.json)
JAVA := $(CACHE)/java
ECOSYSTEM := $(CACHE)/ecosystem
CONNECTORS := $(CACHE)/connectfile
MIRROR := $(CACHE)/mirror
INSTALL := $(CACHE)/install
SPRING := $(CACHE)/spring
AMQP_JAVA := $(CACHE)/amqpjava
SUITE := $(CACHE)/amqp091-go
SUITE_MODULE := github.com/rabbitmq/amqp091-go
ROCKETMQ := $(CACHE)/rocketmq-4.9.8 $(CACHE)/rocketmq-5.3.3
CLASSES := $(JAVA)/Driver.class $(ROCKETMQ:=/Main.class) $(SPRING)/Application.class $(AMQP_JAVA)/PlainChecks.class \
	$(ECOSYSTEM)/Tools.class
MYPY := $(VENV)/bin/mypy --config-file clients/mypy.ini --cache-dir $(CACHE)/mypy

.PHONY: install-test interop kgo-suite migration bench chaos lint lint-console drivers

interop: drivers
	go test -vet=off ./history ./bench/... ./cluster
	go test -vet=off -count=1 -timeout=30m -parallel=8 -v ./interop $(ARGS)

kgo-suite:
	go test -c -vet=off -o $(CACHE)/kgo.test github.com/twmb/franz-go/pkg/kgo
	go test -count=1 -timeout=65m -v ./interop -run TestFranzGoSuite -kgo '$(or $(RUN),.)' $(ARGS)

migration: $(MIRROR)/installed
	go test -count=1 -v ./interop -run TestMigration -migration $(ARGS)

bench: $(JAVA)/Driver.class
	go build -o $(CACHE)/ ./bench ./clients/franzgo
	$(CACHE)/bench $(ARGS)

install-test: $(INSTALL)/installed
	go build -o $(INSTALL)/ ./crossprotocol
	go test -count=1 -timeout=60m -v ./install -dist $(abspath ../bin/dist) -clients $(INSTALL) $(ARGS)

$(INSTALL)/installed: clients/rocketmq/pom.xml
	$(call fetch-jars,-Drocketmq.version=5.3.3)

chaos:
	go build -o $(CACHE)/chaos ./chaos
	$(CACHE)/chaos $(ARGS)

# Java's linter is its compiler, which always runs with every warning fatal.
lint: lint-console $(VENV)/linters-installed $(AMQP_VENV)/installed $(SCRIPTS) $(JS)/eslint.config.js $(JS)/tsconfig.json $(CLASSES)
	$(VENV)/bin/ruff check --no-cache clients
	$(VENV)/bin/ruff format --no-cache --check clients
	$(MYPY) clients/librdkafka
	$(MYPY) --python-executable $(AMQP_VENV)/bin/python clients/amqppython
	cd $(JS) && node_modules/.bin/eslint --max-warnings 0 $(SCRIPTS) && node_modules/.bin/tsc

lint-console: $(BROWSER)/console.js $(BROWSER_CONFIGS)
	rm -rf $(BROWSER)/console
	cp -r ../node/console $(BROWSER)
	cd $(BROWSER) && node_modules/.bin/eslint --max-warnings 0 console console.js
	cd $(BROWSER) && node_modules/.bin/tsc -p tsconfig.console.json && node_modules/.bin/tsc

drivers: $(VENV)/installed $(AMQP_VENV)/installed $(SCRIPTS) $(BROWSER)/console.js $(CLASSES) $(CONNECTORS)/installed $(SUITE)/suite.test
	go build -o $(CACHE)/ ./clients/franzgo ./clients/sarama ./clients/rocketmqgo ./crossprotocol

# Three of amqp091-go's tests pass without checking anything unless the product is RabbitMQ. In this copy they check.
# Its Channel.call also has a race: it looks for its answer only after sending, and so can take one that is meant for the
# channel's recovery, or miss an error. In this copy it looks first. And it finds the management routes by MANAGEMENT_URL,
# not on a fixed port.
$(SUITE)/suite.test: go.mod Makefile
	rm -rf $(@D)
	mkdir -p $(@D)
	go mod download $(SUITE_MODULE)
	cp -r --no-preserve=mode "$$(go list -m -f '{{.Dir}}' $(SUITE_MODULE))/." $(@D)
	sed -i 's/ == "RabbitMQ" {/ != "" {/' $(@D)/integration_test.go
	sed -i -e '/^func (ch \*Channel) call(/,/^}/{/ch\.m\.[LU]/d;/ := ch\.\(errors\|rpc\)$$/d' \
		-e 's/^func .*/& ch.m.Lock(); errors, rpc := ch.errors, ch.rpc; ch.m.Unlock()/}' $(@D)/channel.go
	sed -i -e 's,"http://localhost:\(15672\|"+port+"\),os.Getenv("MANAGEMENT_URL")+",;s|^\t"net/http"|&; "os"|' $(@D)/internal/utils/http.go
	go test -C $(@D) -c -vet=off -tags integration -o $@

$(VENV)/installed $(AMQP_VENV)/installed: $(CACHE)/%/installed: clients/%/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@

$(VENV)/linters-installed: clients/requirements-lint.txt $(VENV)/installed
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@

$(JS)/installed $(BROWSER)/installed: $(CACHE)/%/installed: clients/%/package.json clients/%/package-lock.json
	mkdir -p $(@D)
	cp $^ $(@D)
	cd $(@D) && npm ci --ignore-scripts --loglevel=error
	touch $@

# Node looks for packages beside the script, so the sources are copied to where those are.
$(SCRIPTS) $(JS)/eslint.config.js $(JS)/tsconfig.json: $(JS)/%: clients/nodejs/% $(JS)/installed
	cp $< $@

$(BROWSER)/console.js $(BROWSER_CONFIGS): $(BROWSER)/%: clients/browser/% $(BROWSER)/installed
	cp $< $@

define fetch-jars
rm -rf $(@D)
mkdir -p $(@D)
cp $< $(@D)
MAVEN_OPTS="$(BRIEF_JVM) $$MAVEN_OPTS" mvn --quiet --batch-mode -f $(@D)/pom.xml \
	dependency:copy-dependencies -DoutputDirectory=lib $(1)
touch $@
endef

compile = javac $(addprefix -J,$(BRIEF_JVM)) -Xlint:all -Werror --release 17 -encoding UTF-8 -proc:none \
	-cp '$(@D)/lib/*' -d $(@D) $(filter %.java,$^)

$(addsuffix /installed,$(JAVA) $(SPRING) $(AMQP_JAVA) $(ECOSYSTEM) $(CONNECTORS) $(MIRROR)): \
		$(CACHE)/%/installed: clients/%/pom.xml
	$(call fetch-jars)

$(ROCKETMQ:=/installed): $(CACHE)/rocketmq-%/installed: clients/rocketmq/pom.xml
	$(call fetch-jars,-Drocketmq.version=$*)

$(JAVA)/Driver.class: $(wildcard clients/java/*.java) $(JAVA)/installed
	$(compile)

$(ECOSYSTEM)/Tools.class: $(wildcard clients/ecosystem/*.java) $(ECOSYSTEM)/installed
	$(compile)

$(ROCKETMQ:=/Main.class): %/Main.class: $(wildcard clients/rocketmq/*.java) %/installed
	$(compile)

$(SPRING)/Application.class: clients/spring/Application.java clients/rocketmq/Checks.java $(SPRING)/installed
	$(compile)

$(AMQP_JAVA)/PlainChecks.class: $(wildcard clients/amqpjava/*.java) clients/rocketmq/Checks.java $(AMQP_JAVA)/installed
	$(compile)
