# Pushing to a fleet's server, and querying it.
CLI_LIBS += -lcurl
