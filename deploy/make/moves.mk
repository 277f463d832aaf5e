.PHONY: bench-transfer fuzz-transfer

bench-transfer: ## Compare the transfer with a plain TLS copy
	go test -run '^$$' -bench Transfer -benchtime 3x ./volume/transfer

FUZZ_TIME ?= 1m

fuzz-transfer: ## Fuzz both decoders of the transfer, for FUZZ_TIME each
	go test -run '^$$' -fuzz FuzzReceive -fuzztime $(FUZZ_TIME) ./volume/transfer
	go test -run '^$$' -fuzz FuzzSend -fuzztime $(FUZZ_TIME) ./volume/transfer
