"""The widgets that display a localization result and its candidates."""
