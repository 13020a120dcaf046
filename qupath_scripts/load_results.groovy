// Loads mdss's cells, tissue, tiles, patches and risk onto the open image, in place of those that
// mdss put there before. Your own objects and relabelled cells stay.
//
// Script editor: asks for the slide's overlay folder, unless mdss knows this image.
// Command line:  QuPath script load_results.groovy --project=DIR/P.qpproj --image=NAME --save [--args=FOLDER]

import qupath.lib.scripting.QP
import qupath.lib.scripting.ScriptAttributes

def here = new File(getProperty(ScriptAttributes.FILE_PATH)).parentFile
def images = evaluate(new File(here, 'lib/Images.groovy'))
def results = evaluate(new File(here, 'lib/Results.groovy'))
def settings = images.readSettings(new File(here, 'mdss.json'))

def imageData = QP.getCurrentImageData()
if (imageData == null)
    throw new IllegalStateException('Open an image first')
def named = args ? args[0] : images.knownImage(settings, QP.getProjectEntry()).layers
def folder = named ? new File(named) :
    qupath.fx.dialogs.FileChoosers.promptForDirectory("The slide's overlay folder", null)
if (folder == null)
    return

def about = images.readSettings(new File(folder, settings.about_layers))
def server = imageData.server
if (server.width != about.width || server.height != about.height)
    throw new IllegalStateException("${folder} belongs to an image of ${about.width as int} x " +
        "${about.height as int} pixels, but this one has ${server.width} x ${server.height}")
results.load(imageData.hierarchy, folder, settings)
println("Loaded ${folder}")
