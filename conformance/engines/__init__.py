"""Query engines behind one interface, so that each can be made to read what another wrote."""
