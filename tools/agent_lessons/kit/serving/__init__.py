"""What lesson 22 needs round its routes: a guarded app, stored runs, and turns over HTTP."""
